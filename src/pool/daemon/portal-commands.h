/*
 * What the portal asks of a pool. A pool cannot call the portal, since its servers could too. So
 * the portal leaves a "watch" with it, which is answered when the pool needs something.
 */
#pragma once

#include "pool/daemon/pool-daemon.h"

int supply_init(PoolDaemon *d);
void supply_clear(Supply *s);

/* To be called when the servers have been configured, and before `configured` is set. */
void supply_note_configuration(PoolDaemon *d);

/* The reply may list the "server" and "user" of each OAuth token that has been "refused". */
const char *watch_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);

/*
 * "servers" has what has changed "since" one serial, up to "serial". With a "since" of -1 it has
 * everything. The reply has the "serial" that the pool is at, which is -1 if it needs everything.
 * Serials count only within one "generation" of the portal's plan. A job that has an earlier one
 * is not heard, since it may describe the servers as they were before a reload.
 */
const char *credentials_command(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call);

/* The "servers" that a "user" with those "claims" may use. */
const char *overview_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);

/* Answers once the "server" has been tried with the credentials of the "user".
 */
const char *tried_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);
/* As "tools", but it starts nothing. */
const char *withheld_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
