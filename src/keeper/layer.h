/* The overlay that lets a process write beside its package's code; see PackageAccess. */
#pragma once

#include "lib/contract/keeper.h"

/*
 * If the orders have a layer, moves us into namespaces in which it is mounted on the package's own
 * path. Explains a failure on standard error.
 */
bool layer_enter(const SandboxOrders *orders);

/* Drops our capabilities in those namespaces. Under root, bubblewrap needs them to start. */
void layer_drop_capabilities(const SandboxOrders *orders);
