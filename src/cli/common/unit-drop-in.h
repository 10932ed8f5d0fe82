/*
 * A pool's unit forbids what a sandbox is built with. One with sandboxed entries gets a drop-in
 * below /run, which is made anew at each boot.
 */
#pragma once

#include "lib/config/pool-config.h"

bool pool_has_sandboxes(const PoolConfig *pool);

/* Whether its unit is as its file needs it. */
bool unit_drop_in_is_current(const PoolConfig *pool);

/* Makes it so. A pool that runs must then be restarted. Logs its failure. */
bool unit_drop_in_update(const PoolConfig *pool);
bool unit_drop_in_remove(const char *pool);
