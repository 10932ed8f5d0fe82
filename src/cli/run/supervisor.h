/*
 * Does for a run what systemd does for an installation: holds the sockets, starts the daemons,
 * hears that they are ready, restarts one that dies, and stops them in order.
 *
 * It is a subreaper, and returns only when no process of the run is left. If it is killed, each
 * daemon gets SIGTERM from the kernel.
 */
#pragma once

#include "cli/common/workspace.h"
#include "lib/base/list.h"

typedef struct Supervisor Supervisor;

/* These log their failures. */
int supervisor_new(Workspace *workspace, Supervisor **supervisor);

#define CHILD_SOCKETS_MAX 4

/*
 * argv[0] is the program's path. `sockets` are names in the workspace, and end with NULL. Once the
 * supervisor runs, the child starts at once.
 */
int supervisor_add_daemon(Supervisor *s, const char *name, char *const *argv, char *const *sockets);

/* The same before it runs, for one that is started when a connection waits on one of its sockets.
 */
int supervisor_add_daemon_on_demand(Supervisor *s, const char *name, char *const *argv,
                                    char *const *sockets);

/* The same, for one that is stopped after the other daemons. */
int supervisor_add_sink(Supervisor *s, const char *name, char *const *argv, char *const *sockets);

/* Takes the listening socket. */
int supervisor_add_nginx(Supervisor *s, char *const *argv, int socket);

/* For a daemon's next start. */
int supervisor_set_argv(Supervisor *s, const char *name, char *const *argv);

/* Removes a daemon's sockets and stops it for good. */
void supervisor_remove(Supervisor *s, const char *name);

/* Calls `ready` once all is up. Returns the exit status. */
int supervisor_run(Supervisor *s, void (*ready)(void *userdata), void *userdata);

/* Whether it has a process just now. */
bool supervisor_has_started(const Supervisor *s, const char *name);

/* For one that waits for demand. */
bool supervisor_start_now(Supervisor *s, const char *name);

/* Neither starting nor stopping. */
bool supervisor_is_running(const Supervisor *s);

void supervisor_free(Supervisor **supervisor);
