/* Accepts connections on the sockets that the service manager passed. */
#pragma once

#include "lib/base/timer.h"

typedef struct Listener Listener;

/*
 * One socket unit passes all of a daemon's sockets. A socket's parent directory determines its
 * role, and the mode of that directory controls who may connect.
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

/* Takes ownership of the descriptor, which is non-blocking. */
typedef void (*ListenerAccept)(int fd, SocketRole role, void *userdata);

/* Logs on failure. */
int listener_new(ListenerAccept accepted, void *userdata, Listener **listener);

/* Like listener_new(), for one socket that the caller created. Takes ownership of `fd`. */
int listener_new_on(int fd, ListenerAccept accepted, void *userdata, Listener **listener);

/* Stores up to `max` of its descriptors, and returns their number. */
int listener_list_sockets(const Listener *listener, int *fds, int max);

/* Leaves pending connections in the socket's backlog, for the next process that gets the socket. */
void listener_free(Listener **listener);

/* Return a non-blocking Unix socket, connected or bound to `path`, or a negative errno. */
int socket_connect_unix(const char *path);
int socket_bind_unix(const char *path, int type);
