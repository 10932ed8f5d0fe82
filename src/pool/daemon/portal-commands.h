/* The control commands that the portal sends to a pool; see lib/contract/control.h. */
#pragma once

#include "pool/daemon/pool-daemon.h"

/* How long a pool that has started waits for each part of the credentials, before it serves. */
#define FIRST_SYNC_TIMEOUT (3 * SECOND)

int credential_sync_init(PoolDaemon *d);
void credential_sync_clear(CredentialSync *s);

/* Call when the servers have been configured, and before `configured` is set. */
void credential_sync_note_configuration(PoolDaemon *d);

const char *watch_command(void *daemon, json_object *request, json_object *reply,
                          ControlCall *call);
const char *credentials_command(void *daemon, json_object *request, json_object *reply,
                                ControlCall *call);
const char *overview_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
const char *try_command(void *daemon, json_object *request, json_object *reply, ControlCall *call);
const char *withheld_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
const char *switched_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
