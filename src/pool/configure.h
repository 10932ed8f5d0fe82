/* Puts a configuration into effect, the first and every later one. */
#pragma once

#include "base/json.h"
#include "pool/pool.h"

/* Takes the servers out of `config`. Only those whose processes would differ lose them.
 */
int pool_configure(Pool *pool, PoolConfig *config);

/* Reads the files in a control request into a zeroed PoolConfig. Logs their mistakes. */
bool pool_read_request(const Pool *pool, json_object *request, Missing missing, PoolConfig *config);

/* Frees the servers that are out of the configuration, once nothing of them is left. */
void pool_collect_servers(Pool *pool);
