/* Applies a configuration, at the start and at each reload. */
#pragma once

#include "lib/json/json-tree.h"
#include "pool/daemon/pool-daemon.h"

/* Takes the servers out of `config`. Restarts only the processes whose settings have changed. */
int pool_configure(PoolDaemon *d, PoolConfig *config);

/* Reads the files in a control request into a zeroed PoolConfig. Logs their errors. */
bool pool_read_request(const PoolDaemon *d, json_object *request, MissingPolicy missing,
                       PoolConfig *config);
