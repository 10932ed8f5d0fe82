/* Has bubblewrap build a sandbox, with a second keeper as its first process. */
#pragma once

#include <sys/types.h>

#include "lib/contract/keeper.h"

#define INSIDE_OPTION "--inside"

/*
 * The inner keeper inherits our descriptors, but with `lifeline` as its lifeline. Explains a
 * failure on standard error.
 */
pid_t bwrap_start(const KeeperOrders *orders, int lifeline);
