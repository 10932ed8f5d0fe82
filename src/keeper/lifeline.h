/* A keeper's reports: to the pool, or from inside a sandbox to the keeper outside it. */
#pragma once

#include <sys/types.h>

#include "keeper/cgroup.h"

void lifeline_report(KeeperEvent event, int value);

/* From inside: reports KEEPER_INSIDE, and waits for lifeline_begin(). False if that does not come.
 */
bool lifeline_await_begin(Cgroup *cgroup);

/* Reads one from inside. A namespace that comes with it goes to `network`. False at the end. */
bool lifeline_receive(int fd, KeeperReport *report, int *network);
bool lifeline_begin(int fd, const Cgroup *cgroup);

/* A pid means nothing outside its namespace. These carry one across; the second gives 0 if it has
 * ended. */
void lifeline_name_server(pid_t pid);
pid_t lifeline_find_server(void);
