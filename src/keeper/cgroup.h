/*
 * The cgroup of one server process, in which the kernel holds it to memoryMax and tasksMax. Its
 * keepers stay out of it, so that they outlive a kill for lack of memory.
 */
#pragma once

#include "lib/contract/keeper.h"

/* Two of its files, which open nothing else of the hierarchy. Both are -1 if there is none. */
typedef struct Cgroup {
    int procs, events;
} Cgroup;

/* Explains a failure on standard error, and then gives none. */
Cgroup cgroup_make(const KeeperOrders *orders);
void cgroup_close(Cgroup *cgroup);
void cgroup_remove(const KeeperOrders *orders);

bool cgroup_has_run_out_of_memory(const Cgroup *cgroup);
