/* Puts a configuration into effect, the first and every later one. */
#pragma once

#include "lib/json/json-tree.h"
#include "pool/daemon/pool-daemon.h"

/* Takes the servers out of `config`. Only those whose processes would differ lose them. */
int pool_configure(PoolDaemon *d, PoolConfig *config);

/* Reads the files in a control request into a zeroed PoolConfig. Logs their mistakes. */
bool pool_read_request(const PoolDaemon *d, json_object *request, Missing missing,
                       PoolConfig *config);
