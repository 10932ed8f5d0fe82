/* The files that a sandbox sees, as arguments for bwrap. */
#pragma once

#include "lib/contract/keeper.h"

/*
 * Each argument ends with NUL. `mounts` gets the mounts. `seals` gets the read-only remounts, which
 * must come after any mounts that the caller adds. Prints any failure to standard error.
 */
bool mounts_write(const SandboxOrders *orders, Buffer *mounts, Buffer *seals);

void mounts_write_arguments(Buffer *out, const char *const *arguments);
#define MOUNT_ARGUMENTS(out, ...) mounts_write_arguments((out), (const char *[]){__VA_ARGS__, NULL})
