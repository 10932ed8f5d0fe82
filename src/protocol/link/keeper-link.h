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

/* These stand for ${process.id} and ${process.tmp}. No text in UTF-8 can hold them. */
#define KEEPER_MARK_ID "\xff{id}"
#define KEEPER_MARK_TMP "\xff{tmp}"

/* The same for ${user.NAME}, with the name and '}' after it. */
#define KEEPER_MARK_USER "\xff{" USER_VALUE_PREFIX
#define USER_VALUE_PREFIX "user."

typedef struct KeeperOrders {
    usec_t stop_timeout;
    char *cwd;   /* NULL to stay */
    char *tmp;   /* a folder to make first and to remove last, or NULL */
    char **argv; /* NULL to do no more than clean up after another keeper */
    char **stop_argv, **env;
    char **values; /* "user.NAME=VALUE", for the marks; they are not written themselves */
} KeeperOrders;

/* Replaces the marks. `tmp` is left out unless one of them asks for it, or `argv` is NULL. */
void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id);

/* Fills a zeroed KeeperOrders, which must be cleared also after a failure. */
int keeper_orders_parse(Slice text, KeeperOrders *orders);
void keeper_orders_clear(KeeperOrders *orders);

static inline bool keeper_orders_need_cleanup(const KeeperOrders *orders) {
    return orders->tmp || orders->stop_argv;
}

typedef enum KeeperEvent {
    KEEPER_STARTED = 1, /* value: the pid */
    KEEPER_BAD_FOLDER,  /* value: an errno */
    KEEPER_BAD_COMMAND, /* value: an errno */
    KEEPER_EXITED,      /* value: a status of waitpid() */
    KEEPER_BAD_TMP,     /* value: an errno */
} KeeperEvent;

/* Written in one piece, so a read never ends inside one. */
typedef struct KeeperReport {
    int32_t event, value;
} KeeperReport;
