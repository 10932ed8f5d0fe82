/*
 * Holds one folder still while a backup reads it. New calls wait, those in flight get a moment to
 * finish, and then every process that can write there is frozen.
 */
#pragma once

#include "pool/daemon/pool-daemon.h"

int snapshots_init(PoolDaemon *d);
/* Lets all go on. */
void snapshots_clear(PoolDaemon *d);

/* See contract/control.h. The pipe also closes if the backup dies. */
const char *snapshot_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
