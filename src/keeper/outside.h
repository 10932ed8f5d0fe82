/*
 * The keeper of a sandboxed server stays outside. A second one inside does the keeping, and this
 * one stands between it and the pool, runs the helpers, and removes the temporary files.
 */
#pragma once

#include "keeper/cgroup.h"

/* As tree_keep(). */
bool outside_keep(KeeperOrders *orders, const Cgroup *cgroup, int signals);
