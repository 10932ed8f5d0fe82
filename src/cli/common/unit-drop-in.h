/*
 * A pool's unit forbids what is needed to build a sandbox. A pool with sandboxed entries gets a
 * drop-in below /run that allows it, and which is rewritten at each boot.
 */
#pragma once

#include "lib/config/pool-config.h"

bool pool_has_sandboxes(const PoolConfig *pool);

/* Returns true if the drop-in on disk is the one that the pool file needs. */
bool unit_drop_in_is_current(const PoolConfig *pool);

/* Writes or removes the drop-in, which holds from the pool's next start. Logs its failure. */
bool unit_drop_in_update(const PoolConfig *pool);
bool unit_drop_in_remove(const char *pool);

/* Brings a running pool in line with its drop-in, by a restart only if there is no other way. */
bool unit_drop_in_apply(const PoolConfig *pool, bool *has_restarted);
