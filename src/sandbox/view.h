/* The files that a sandbox sees, as arguments for bwrap. */
#pragma once

#include "protocol/link/keeper-link.h"

/*
 * Each argument ends with NUL. `mounts` is for what is in place, and `seals` must come after
 * whatever else is put there. A failure is explained on standard error.
 */
bool view_write(const SandboxOrders *orders, Buffer *mounts, Buffer *seals);

void view_write_arguments(Buffer *out, const char *const *arguments);
#define VIEW_ARGUMENTS(out, ...) view_write_arguments((out), (const char *[]){__VA_ARGS__, NULL})
