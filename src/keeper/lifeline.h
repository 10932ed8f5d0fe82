/* A keeper's reports: to the pool, or from inside a sandbox to the keeper outside it. */
#pragma once

#include <sys/types.h>

#include "protocol/link/keeper-link.h"

void lifeline_report(KeeperEvent event, int value);

/* The first report from inside, with the socket on which the proxy is to listen, or -1. */
void lifeline_report_inside(int listener);

/* Reads one from inside. A socket that comes with it goes to `listener`. False at the end. */
bool lifeline_receive(int fd, KeeperReport *report, int *listener);

/* A pid means nothing outside its namespace. These carry one across; the second gives 0 if it has
 * ended. */
void lifeline_name_server(pid_t pid);
pid_t lifeline_find_server(void);
