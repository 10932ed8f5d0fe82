/* Hands people's credentials to a pool, in parts; see "credentials" in lib/contract/control.h. */
#pragma once

#include <stdbool.h>

/*
 * Sends what has changed since the pool last got any, or with `full` everything. Returns true if
 * the pool is then up to date. Only one job at a time may supply a pool.
 */
bool supply_credentials(const char *pool, bool full);
