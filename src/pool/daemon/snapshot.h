/*
 * Keeps one directory unchanged while a backup reads it. New calls wait, calls in flight get a
 * moment to finish, and then every process that can write there is frozen.
 */
#pragma once

#include "pool/daemon/pool-daemon.h"

int snapshots_init(PoolDaemon *d);
/* Thaws all processes. */
void snapshots_clear(PoolDaemon *d);

/* See lib/contract/control.h. The snapshot ends when the pipe closes, even if the backup dies. */
const char *snapshot_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call);
