/*
 * Finds the data files that servers wrote next to their code, in the cache of an npx or uvx command
 * that the relay ran as written instead of installing its package.
 */
#pragma once

#include "lib/base/macro.h"

/* `within` is where the file at `path` would be in an installed package. Return false to stop. */
typedef bool (*StoredFileVisit)(void *userdata, const char *path, const char *within);

/* `cache` is a DATA_PACKAGE_CACHE. Follows no symlink. Returns false if `visit` stopped it. */
bool package_cache_visit_stored(const char *cache, StoredFileVisit visit, void *userdata);
bool package_cache_holds_stored(const char *cache);
