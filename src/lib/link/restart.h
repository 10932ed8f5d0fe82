/*
 * Finds the moment at which a pool or the hub can stop without anybody noticing more than a short
 * wait. It serves on while a long call runs or a reply is being read. Then it has its fronts pause,
 * and lets the short calls finish. If one of those turns out long, the fronts go on.
 *
 * Once the time is up, the pause stays, and only calls that have begun recently, and since the
 * restart was asked for, are waited for.
 */
#pragma once

#include "lib/base/timer.h"
#include "lib/json/json-tree.h"
#include "lib/link/front-link.h"

typedef struct Restart {
    FrontLinks *fronts;
    void (*stop)(struct Restart *restart);
    Alarm look;
    usec_t began, deadline;
    usec_t paused_at; /* 0 while it serves */
} Restart;

int restart_init(Restart *r, FrontLinks *fronts, void (*stop)(Restart *restart));
void restart_clear(Restart *r);

/* Takes the control request "restart". A second one can only bring the deadline forward. */
void restart_begin(Restart *r, json_object *request);

static inline bool restart_is_pending(const Restart *r) {
    return r->look.set;
}

/* Call at any stop. New requests then wait for a successor, if the socket is still there. */
void restart_note_stop(Restart *r);
