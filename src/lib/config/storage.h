/*
 * All that a host stores besides its configuration: where each part lies for the installed service
 * and for 'mcp-relay run', and its name in a backup. A new store is one line in storage.c, and for
 * the service a StateDirectory= in its unit.
 */
#pragma once

#include <stdbool.h>

typedef enum StorageId {
    STORAGE_LOGINS,
    STORAGE_PORTAL,
    STORAGE_USAGE,
    STORAGE_HUB,
    STORAGE_SESSIONS,
    STORAGE_PINS,
    STORAGE_SERVERS,
    STORAGE_HOMES,
    STORAGE_PACKAGES,
    STORAGE_KEYS,
    STORAGE_COUNT,
} StorageId;

typedef struct StoragePart {
    const char *backup_name; /* NULL for a cache, which a backup leaves out */
    bool is_per_pool;        /* then the pool's name follows each of the next two */
    const char *of_service;
    const char *of_run; /* below its --state */
} StoragePart;

extern const StoragePart storage_parts[STORAGE_COUNT];

/* As a pool sees them. Its servers share its directory in each, unless they have a sandbox. */
#define POOL_HOMES "/var/lib/mcp-relay"
#define POOL_CACHES "/var/cache/mcp-relay"

/* `state` is a run's, or NULL for the service. `pool` may be NULL. NULL without memory. */
char *storage_path(StorageId id, const char *state, const char *pool);

/* Whether a path in a backup is of something that can be made again, and so is left out. */
bool storage_is_cache(const char *name);
