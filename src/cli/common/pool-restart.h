/* Restarts a pool gracefully. */
#pragma once

#include "cli/common/instance.h"

/* Lets the pool's calls finish, and waits until the new pool serves. Logs its failure. */
bool restart_pool(const Instance *instance, const char *pool, unsigned seconds);
