/* Serves one stdio client, of either era, from a remote server. */
#pragma once

#include "connect/remote/server.h"

typedef struct Bridge Bridge;

typedef struct BridgeSettings {
    usec_t timeout;           /* for a call with no activity; 0 for none */
    bool reports_state_loss;  /* after state is lost, refuse one tool call to say so */
    bool is_entry;            /* run by a pool: exit on a failed start, as a server would */
    const char *portal_token; /* see CONNECT_TOKEN; NULL for none */
} BridgeSettings;

/* Borrows `server`. The bridge ends the event loop when the client has gone. */
int bridge_new(RemoteServer *server, const BridgeSettings *settings, Bridge **bridge);

/* Ends the calls and the sessions, and then the loop. */
void bridge_stop(Bridge *bridge);

void bridge_free(Bridge **bridge);
