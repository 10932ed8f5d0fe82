/* Has bubblewrap build a sandbox, with a second keeper as its first process. */
#pragma once

#include <sys/types.h>

#include "lib/contract/keeper.h"

#define INSIDE_OPTION "--inside"

/* That keeper gets our descriptors, but `lifeline` for ours. Explains a failure on standard error.
 */
pid_t bwrap_start(const KeeperOrders *orders, int lifeline);
