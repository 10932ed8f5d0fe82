/* The files that a sandbox sees, as arguments for bwrap. */
#pragma once

#include "lib/contract/keeper.h"

/*
 * Each argument ends with NUL. `mounts` is for what is in place, and `seals` must come after
 * whatever else is put there. A failure is explained on standard error.
 */
bool mounts_write(const SandboxOrders *orders, Buffer *mounts, Buffer *seals);

void mounts_write_arguments(Buffer *out, const char *const *arguments);
#define MOUNT_ARGUMENTS(out, ...) mounts_write_arguments((out), (const char *[]){__VA_ARGS__, NULL})
