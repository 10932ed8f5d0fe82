/* The options of 'mcp-relay connect', from its command line or from a pool. */
#pragma once

#include "connect/bridge/bridge.h"
#include "lib/json/json-tree.h"

typedef struct ConnectOptions {
    const char *url;
    char **headers;
    size_t max_message_size;
    BridgeSettings bridge;
    json_object *login; /* the settings for login_new(); NULL to disable OAuth */
} ConnectOptions;

/* Returns -1 to continue, or else an exit status. options_clear() must be called in either case. */
int options_read(int argc, char **argv, ConnectOptions *o);

void options_clear(ConnectOptions *o);
