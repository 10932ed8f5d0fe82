/*
 * Runs one server, and outlives all of its descendants.
 *
 * The caller is a subreaper, so no descendant can leave its tree, and it has no children left
 * exactly when the tree is empty. Then it cleans up what lies outside the tree. It keeps no copy of
 * the server's input or output.
 */
#pragma once

#include "keeper/cgroup.h"

/* `signals` is a signalfd for SIGCHLD and the stop signals. Returns false if nothing started. */
bool tree_keep(const KeeperOrders *orders, const Cgroup *cgroup, int signals);
