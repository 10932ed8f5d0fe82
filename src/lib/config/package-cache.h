/* What servers have stored beside their code in the cache of an npx or uvx that ran as written. */
#pragma once

#include "lib/base/macro.h"

/* `path` is the file's, and `within` where it would be in an installed package. False stops it. */
typedef bool (*StoredFileVisit)(void *userdata, const char *path, const char *within);

/* `cache` is a DATA_PACKAGE_CACHE. No link is followed. False if it has been stopped. */
bool package_cache_visit_stored(const char *cache, StoredFileVisit visit, void *userdata);
bool package_cache_holds_stored(const char *cache);
