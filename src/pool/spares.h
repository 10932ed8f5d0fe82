/*
 * A server's warm spares: processes that are started ahead, and to which nothing has been written.
 * The launcher decides when there is room for one more.
 */
#pragma once

#include "pool/process.h"

typedef struct Spares {
    List all; /* the oldest first */
    unsigned count;
    Alarm rest; /* set while no new one is started, because the last one ended by itself */
    usec_t rest_time;
} Spares;

int spares_init(Spares *s);
void spares_clear(Spares *s);

/* Like process_new(), but takes the oldest spare if that will do for the tenant. */
int spares_take_or_start(Spares *s, const Tenant *tenant, const ProcessOps *ops, void *owner,
                         Process **process);

/* Stops all but that many. */
void spares_trim(Spares *s, unsigned keep);

/* Stops all, and has new ones started as soon as may be. */
void spares_renew(Spares *s);

/* For the launcher. */
bool spares_are_short(Spares *s);
void spares_add(Spares *s);
Process *spares_newest(Spares *s);

void spares_on_booted(Timer *timer);
