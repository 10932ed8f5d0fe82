/* The pools of servers that were added in the portal; see lib/contract/addition.h. */
#pragma once

#include "cli/common/relay-config.h"
#include "lib/contract/addition.h"

bool added_pool_has_name(const char *pool);

/* Returns the pool's server if the portal may change it, and otherwise NULL. */
const ServerConfig *added_pool_server(const PoolConfig *pool);

/* Returns why an added server cannot have this name, or NULL. It looks at the first `n_pools`. */
const char *added_name_clash(const RelayConfig *relay, size_t n_pools, const char *name);

/* Returns true if somebody may add servers, and they can be. */
bool relay_lets_add(const RelayConfig *relay);
/* Returns why no server can be added to this relay, as a sentence; or NULL. */
const char *relay_add_refusal(const RelayConfig *relay);
