/*
 * Does for a run what systemd does for an installation: holds the sockets, starts the daemons,
 * waits until they are ready, restarts any that dies, and stops them in order.
 *
 * The supervisor is a subreaper, and returns only when no process of the run is left. If it is
 * killed, each daemon gets SIGTERM from the kernel.
 */
#pragma once

#include "cli/common/workspace.h"
#include "lib/base/list.h"

typedef struct Supervisor Supervisor;

/* These log their failures. */
int supervisor_new(Workspace *workspace, Supervisor **supervisor);

#define CHILD_SOCKETS_MAX 4

/*
 * argv[0] is the program's path. `sockets` is a NULL-terminated list of names in the workspace. If
 * the supervisor is already running, the daemon starts at once.
 */
int supervisor_add_daemon(Supervisor *s, const char *name, char *const *argv, char *const *sockets);

/* Adds a socket-activated daemon. Call it only before supervisor_run(). */
int supervisor_add_daemon_on_demand(Supervisor *s, const char *name, char *const *argv,
                                    char *const *sockets);

/* Adds a socket-activated daemon that is stopped after the other daemons. */
int supervisor_add_sink(Supervisor *s, const char *name, char *const *argv, char *const *sockets);

/* Takes ownership of the listening sockets. The other may be -1. */
int supervisor_add_nginx(Supervisor *s, char *const *argv, int socket, int other_socket);

/* Takes effect at the daemon's next start. */
int supervisor_set_argv(Supervisor *s, const char *name, char *const *argv);

/* Removes a daemon's sockets and stops it for good. */
void supervisor_remove(Supervisor *s, const char *name);

/* Calls `ready` once everything is up. Returns the exit status. */
int supervisor_run(Supervisor *s, void (*ready)(void *userdata), void *userdata);

/* Returns true if the daemon has a process right now. */
bool supervisor_has_started(const Supervisor *s, const char *name);

/* Starts a socket-activated daemon without waiting for a connection. */
bool supervisor_start_now(Supervisor *s, const char *name);

/* Returns true if the supervisor is neither starting nor stopping. */
bool supervisor_is_running(const Supervisor *s);

void supervisor_free(Supervisor **supervisor);
