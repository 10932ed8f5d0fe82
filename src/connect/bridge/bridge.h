/* Serves one stdio client, of either era, from a remote server. */
#pragma once

#include "connect/remote/server.h"

typedef struct Bridge Bridge;

typedef struct BridgeSettings {
    usec_t timeout;     /* for a call with no sign of life; 0 for none */
    bool tells_of_loss; /* the first tool call after a session with state is lost says so, and is
                           not run */
    bool is_entry;      /* of a pool: it exits on a failed start, as a server would
                         */
    const char *portal_token; /* see CONNECT_TOKEN; NULL for none */
} BridgeSettings;

/* It ends the loop when the client has gone. It borrows the server. */
int bridge_new(RemoteServer *server, const BridgeSettings *settings, Bridge **bridge);

/* Ends the calls and the sessions, and then the loop. */
void bridge_stop(Bridge *bridge);

void bridge_free(Bridge **bridge);
