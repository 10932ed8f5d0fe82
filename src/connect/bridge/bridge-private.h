/* The Bridge's internals, shared by bridge.c and bridge-call.c. */
#pragma once

#include "connect/bridge/bridge-worker.h"
#include "connect/bridge/bridge.h"
#include "connect/bridge/console.h"
#include "lib/base/log.h"
#include "lib/contract/link.h"
#include "lib/mcp/tool-hints.h"

#define BRIDGE_USER "stdio"

struct Bridge {
    RemoteServer *server;
    BridgeSettings settings;
    Console console;
    LogSource log;
    SharedSettings shared;
    Upstream *upstream;

    /* Each message of the client belongs either to `session` or to a stateless group. */
    Client *session;
    List stateless; /* one group per set of capabilities, least recently used first */

    List workers;
    List calls, ended_calls;
    size_t n_calls;
    ServerState server_state; /* of `session` */
    ToolHints tool_hints;
    bool has_worked, is_stopping;
    int status;
    Task cleanup;
    Alarm last_wait;
};

/* bridge-call.c: the client's requests. */

extern const ClientOps bridge_client_ops;

void bridge_call_begin(Bridge *b, const Message *request);
void bridge_call_cancel(Bridge *b, const Message *notification);

/* Frees the calls that have ended, and resends those that have been taken back. */
void bridge_calls_collect(Bridge *b);

/* Returns true if any call remains that will end by itself. */
bool bridge_has_pending_calls(const Bridge *b);

void bridge_free_groups(Bridge *b);

/* Answers with an error, or, if `code` is 0, with `text` as the result. */
void bridge_answer(Bridge *b, Slice id, int code, const char *text);
