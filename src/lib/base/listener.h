/* Accepts connections on the sockets that the service manager passed. */
#pragma once

#include "lib/base/timer.h"

typedef struct Listener Listener;

/*
 * One socket unit passes all of a daemon's sockets. The folder that each is in says what it is
 * for, and that folder's mode says who may use it.
 */
typedef enum SocketRole {
    SOCKET_SERVICE,
    SOCKET_OBSERVE,
    SOCKET_PORTAL,
    SOCKET_CONTROL
} SocketRole;

#define OBSERVE_DIR "observe"
#define PORTAL_DIR "portal"
#define CONTROL_DIR "control"

/* Owns the descriptor, which is non-blocking. */
typedef void (*ListenerAccept)(int fd, SocketRole role, void *userdata);

/* Logs its own failure. */
int listener_new(ListenerAccept accepted, void *userdata, Listener **listener);

/* The same for one socket of our own, which it takes. */
int listener_new_on(int fd, ListenerAccept accepted, void *userdata, Listener **listener);

/* Leaves waiting connections in the socket, for the next process that is given it. */
void listener_free(Listener **listener);

/* A non-blocking connection to, or a listening socket at, a path in the file system. */
int socket_connect_unix(const char *path);
int socket_bind_unix(const char *path, int type);
