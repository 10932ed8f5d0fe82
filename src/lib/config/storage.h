/*
 * Everything that a host stores besides its configuration: where each part is for the installed
 * service and for 'mcp-relay run', and its name in a backup. Lint checks that each
 * StateDirectory= of the units is listed in storage.c.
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
    bool is_per_pool;        /* the pool's name is appended to `of_service` and `of_run` */
    const char *of_service;
    const char *of_run; /* relative to the --state directory */
} StoragePart;

extern const StoragePart storage_parts[STORAGE_COUNT];

/* Paths as a pool sees them. Servers with no sandbox share the pool's directory in each. */
#define POOL_HOMES "/var/lib/mcp-relay"
#define POOL_CACHES "/var/cache/mcp-relay"

/*
 * `state` is a run's --state directory, or NULL for the service. `pool` may be NULL. Returns NULL
 * if out of memory.
 */
char *storage_path(StorageId id, const char *state, const char *pool);

/* Returns true if a path in a backup names something that can be recreated, and so is left out. */
bool storage_is_cache(const char *name);
