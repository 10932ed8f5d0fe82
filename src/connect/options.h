/* What mcp-relay connect has been told, on its command line or by a pool. */
#pragma once

#include "connect/bridge/bridge.h"
#include "lib/json/json-tree.h"

typedef struct ConnectOptions {
    const char *url;
    char **headers;
    size_t max_message_size;
    BridgeSettings bridge;
    json_object *login; /* the settings of login.h; NULL if there is to be none */
} ConnectOptions;

/* Returns -1 to go on, or an exit status. They must be cleared in either case. */
int options_read(int argc, char **argv, ConnectOptions *o);

void options_clear(ConnectOptions *o);
