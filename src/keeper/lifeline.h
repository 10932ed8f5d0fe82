/* A keeper's reports: to the pool, or from inside a sandbox to the keeper outside it. */
#pragma once

#include <sys/types.h>

#include "keeper/cgroup.h"

void lifeline_report(KeeperEvent event, int value);

/*
 * Inside the sandbox: reports KEEPER_INSIDE, and waits for lifeline_begin(). Returns false if that
 * never comes.
 */
bool lifeline_await_begin(Cgroup *cgroup);

/* Reads a report from inside. A namespace sent with it goes to `network`. Returns false at EOF. */
bool lifeline_receive(int fd, KeeperReport *report, int *network);
bool lifeline_begin(int fd, const Cgroup *cgroup);

/*
 * These carry the server's pid out of the sandbox's pid namespace. lifeline_get_server_pid()
 * returns 0 if the server has ended.
 */
void lifeline_set_server_pid(pid_t pid);
pid_t lifeline_get_server_pid(void);
