/* Accepts connections on the sockets that the service manager passed. */
#pragma once

#include "base/timer.h"

typedef struct Listener Listener;

/* Owns the descriptor, which is non-blocking. */
typedef void (*ListenerAccept)(int fd, void *userdata);

/* Logs its own failure. */
int listener_new(ListenerAccept accepted, void *userdata, Listener **listener);

/* Leaves waiting connections in the socket, for the next process that is given it. */
void listener_free(Listener **listener);

/* A non-blocking connection to, or a listening socket at, a path in the file system. */
int socket_connect_unix(const char *path);
int socket_bind_unix(const char *path, int type);
