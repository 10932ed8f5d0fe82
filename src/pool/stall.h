/*
 * What becomes of a client that does not read. A process of its own is paused, and nothing is lost.
 * A shared process must go on, so there the client is dropped.
 */
#pragma once

#include "base/loop.h"
#include "pool/exchange.h"

typedef struct Session Session;

/* The sessions on shared processes that have a backlog. */
typedef struct Stalls {
    List sessions;
    size_t total;
    Task shed;
} Stalls;

void stalls_init(Stalls *stalls);
void stall_on_backlog(Backlog *backlog);

/* Whether pausing the server has not been enough to bound what waits for the client. */
bool stall_is_far_behind(const Session *session);
