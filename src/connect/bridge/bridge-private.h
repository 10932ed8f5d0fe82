/* What the files of this folder share. */
#pragma once

#include "base/log.h"
#include "connect/bridge/bridge.h"
#include "connect/bridge/console.h"
#include "connect/bridge/instance.h"
#include "protocol/link/terms.h"

#define BRIDGE_USER "stdio"

struct Bridge {
    RemoteServer *server;
    BridgeSettings settings;
    Console console;
    LogSource log;
    Terms terms;
    Upstream *upstream;

    /* The client is one of these two kinds with each message. */
    Client *session;
    List stateless; /* a group for each set of capabilities, the least recently used first */

    List instances;
    List asks, ended_asks;
    size_t n_asks;
    bool has_lost_state; /* and the client has yet to be told */
    bool has_worked, is_stopping;
    int status;
    Task upkeep;
    Alarm last_wait;
};

/* ask.c: the client's requests. */

extern const ClientOps ask_client_ops;

void ask_begin(Bridge *b, const Message *request);
void ask_cancel(Bridge *b, const Message *notification);

/* Frees those that have ended, or makes them anew if they have been taken back. */
void asks_tidy_up(Bridge *b);

/* Whether any is left that will end by itself. */
bool asks_are_pending(const Bridge *b);

void asks_free_groups(Bridge *b);

/* An error, or with the code 0 a result. */
void bridge_answer(Bridge *b, Slice id, int code, const char *text);
