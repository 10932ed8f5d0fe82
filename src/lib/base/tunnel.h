/*
 * Relays bytes in both directions between two TCP sockets, with splice() as long as the receiver
 * keeps up. EOF is forwarded as a shutdown, and an error as a reset.
 *
 * The client's socket must have TCP keep-alive enabled: nothing else distinguishes a client that
 * has gone from one that has only finished sending.
 */
#pragma once

#include "lib/base/list.h"

#define TUNNELS_MAX 2048

typedef struct Tunnels {
    List all; /* oldest first */
    size_t count;
    int pipe[2]; /* always empty between calls, so all tunnels share it */
} Tunnels;

int tunnels_init(Tunnels *all);

/*
 * At TUNNELS_MAX, closes the oldest tunnel whose client has finished sending. Returns true if there
 * is room for another.
 */
bool tunnels_make_room(Tunnels *all);

/* Takes ownership of both non-blocking sockets, even on failure. The tunnel frees itself. */
int tunnel_open(Tunnels *all, int client, int server);

/* Closes a TCP socket with a reset. */
void socket_abort(int *fd);
