/*
 * The cgroup of one server process, through which the kernel enforces memoryMax and tasksMax. The
 * keepers stay outside it, so that they survive an OOM kill.
 */
#pragma once

#include "lib/contract/keeper.h"

/* cgroup.procs and memory.events, which give no access to other cgroups. Both -1 without one. */
typedef struct Cgroup {
    int procs, events;
} Cgroup;

/* On failure, explains it on standard error, and returns a Cgroup of -1s. */
Cgroup cgroup_make(const KeeperOrders *orders);
void cgroup_close(Cgroup *cgroup);
void cgroup_remove(const KeeperOrders *orders);

bool cgroup_has_run_out_of_memory(const Cgroup *cgroup);
