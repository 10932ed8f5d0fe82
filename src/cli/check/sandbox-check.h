/* What `check` has to say of sandboxes. */
#pragma once

#include "cli/common/relay-config.h"

/* Counts what it finds in the setup's report. */
void sandbox_check(RelayConfig *relay);

/* What the server may touch, as lines to follow its name. */
void sandbox_describe(const ServerConfig *server);

/* The home that sandboxed servers no longer have, if anything is in it. */
void sandbox_tell_of_old_home(const RelayConfig *relay, const PoolConfig *pool);

/* No advice opens such a path. */
bool sandbox_holds_a_home(const char *path);
