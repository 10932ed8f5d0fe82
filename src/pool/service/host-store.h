/*
 * Keeps a server's HostLog across pool restarts, in hosts/ below the pool's state directory:
 *
 *   {"format": 1, "server": NAME, "dropped": COUNT, "hosts": [{"name": NAME or "", "address": TEXT,
 *    "port": PORT, "verdict": WORD, "attempts": COUNT, "last": SECONDS}, ...]}
 *
 * The oldest comes first.
 */
#pragma once

#include "lib/base/timer.h"
#include "pool/core/server.h"

typedef struct HostStore {
    Server *server;
    Alarm save;
    bool is_foreign; /* the file is from a later release, and is not overwritten */
} HostStore;

int host_store_init(HostStore *store, Server *server);
void host_store_load(HostStore *store);
/* Call when the log has changed. It is written a little later, or by host_store_clear(). */
void host_store_note_change(HostStore *store);
void host_store_clear(HostStore *store);
