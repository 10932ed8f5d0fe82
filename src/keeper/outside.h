/*
 * The outer keeper of a sandboxed server. A second keeper inside supervises the process tree. This
 * one relays between it and the pool, runs the helpers, and removes the temporary files.
 */
#pragma once

#include "keeper/cgroup.h"

/* The arguments and the result are as for tree_keep(). */
bool outside_keep(KeeperOrders *orders, const Cgroup *cgroup, int signals);
