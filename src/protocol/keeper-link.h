/*
 * What a pool and a keeper say to each other.
 *
 * The keeper gets the server's pipes as descriptors 0 to 2, a socket as 3, and its orders in a
 * file as 4, so that neither arguments nor secrets show in its command line or environment. It
 * writes reports to the socket. The end of the socket's input tells it to stop the server.
 *
 * A pool that runs on through an upgrade starts the new keeper, which must still understand it.
 */
#pragma once

#include "base/buffer.h"

enum { KEEPER_LIFELINE_FD = 3, KEEPER_ORDERS_FD = 4 };

#define KEEPER_PROGRAM "mcp-relay-keeper"

typedef struct KeeperOrders {
    usec_t stop_timeout;
    char *cwd; /* NULL to stay */
    char **argv, **env;
} KeeperOrders;

void keeper_orders_write(Buffer *out, const KeeperOrders *orders);

/* Fills a zeroed KeeperOrders, which must be cleared also after a failure. */
int keeper_orders_parse(Slice text, KeeperOrders *orders);
void keeper_orders_clear(KeeperOrders *orders);

typedef enum KeeperEvent {
    KEEPER_STARTED = 1, /* value: the pid */
    KEEPER_BAD_FOLDER,  /* value: an errno */
    KEEPER_BAD_COMMAND, /* value: an errno */
    KEEPER_EXITED,      /* value: a status of waitpid() */
} KeeperEvent;

/* Written in one piece, so a read never ends inside one. */
typedef struct KeeperReport {
    int32_t event, value;
} KeeperReport;
