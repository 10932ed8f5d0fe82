/*
 * Does for a run what systemd does for an installation: holds the sockets, starts the daemons,
 * hears that they are ready, restarts one that dies, and stops them in order.
 *
 * It is a subreaper, and returns only when no process of the run is left. If it is killed, each
 * daemon gets SIGTERM from the kernel.
 */
#pragma once

#include "base/list.h"
#include "cli/workspace.h"

typedef enum Role {
    ROLE_DAEMON, /* takes its socket and reports readiness as under systemd */
    ROLE_NGINX,  /* stopped last, so that the daemons' last answers reach their clients */
} Role;

typedef struct Supervisor Supervisor;

/* These log their failures. */
int supervisor_new(Workspace *workspace, Supervisor **supervisor);

/* Takes the socket, which may be a negative errno from making it. argv[0] is the program's path. */
int supervisor_add(Supervisor *s, Role role, const char *name, char *const *argv, int socket);

/* Calls `ready` once all is up. Returns the exit status. */
int supervisor_run(Supervisor *s, void (*ready)(void *userdata), void *userdata);

void supervisor_free(Supervisor **supervisor);
