/*
 * Carries bytes both ways between two TCP sockets, inside the kernel for as long as the receiver
 * keeps up. An end of input is passed on as that, and a failure as a reset.
 *
 * One socket is the client's, and must have keep-alives: only those tell a client that has gone
 * from one that has merely finished sending.
 */
#pragma once

#include "lib/base/list.h"

#define TUNNELS_MAX 2048

typedef struct Tunnels {
    List all; /* the oldest first */
    size_t count;
    int pipe[2]; /* empty between two calls, so all share it */
} Tunnels;

int tunnels_init(Tunnels *all);

/* At TUNNELS_MAX, it first ends the oldest whose client has finished sending. */
bool tunnels_make_room(Tunnels *all);

/* Takes both sockets, which are non-blocking, also on failure. It frees itself when it is over. */
int tunnel_open(Tunnels *all, int client, int server);

/* Closes a TCP socket with a reset. */
void socket_abort(int *fd);
