/* What the files of this folder share. */
#pragma once

#include "connect/bridge/bridge-worker.h"
#include "connect/bridge/bridge.h"
#include "connect/bridge/console.h"
#include "lib/base/log.h"
#include "lib/contract/link.h"

#define BRIDGE_USER "stdio"

struct Bridge {
    RemoteServer *server;
    BridgeSettings settings;
    Console console;
    LogSource log;
    SharedSettings shared;
    Upstream *upstream;

    /* The client is one of these two kinds with each message. */
    Client *session;
    List stateless; /* a group for each set of capabilities, the least recently used first */

    List workers;
    List calls, ended_calls;
    size_t n_calls;
    ServerState server_state; /* of `session` */
    bool has_worked, is_stopping;
    int status;
    Task cleanup;
    Alarm last_wait;
};

/* bridge-call.c: the client's requests. */

extern const ClientOps bridge_client_ops;

void bridge_call_begin(Bridge *b, const Message *request);
void bridge_call_cancel(Bridge *b, const Message *notification);

/* Frees those that have ended, or makes them anew if they have been taken back. */
void bridge_calls_collect(Bridge *b);

/* Whether any is left that will end by itself. */
bool bridge_has_pending_calls(const Bridge *b);

void bridge_free_groups(Bridge *b);

/* An error, or with the code 0 a result. */
void bridge_answer(Bridge *b, Slice id, int code, const char *text);
