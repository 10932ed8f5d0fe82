/* The overlay in which a process writes beside its package's code: see PackageAccess. */
#pragma once

#include "lib/contract/keeper.h"

/*
 * If the orders have a layer, moves us to namespaces in which it is mounted on the package's own
 * path. The cause of a failure goes to standard error.
 */
bool layer_enter(const SandboxOrders *orders);

/* Those that we have in the namespaces. Root's bubblewrap needs them to start. */
void layer_drop_capabilities(const SandboxOrders *orders);
