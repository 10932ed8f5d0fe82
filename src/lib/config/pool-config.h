/* A pool file: the `mcpServers` file that desktop clients use, with our settings added. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/config/settings.h"

typedef struct PoolConfig {
    char *name, *path; /* set by the caller */
    ServerConfig *servers;
    size_t n_servers;
    size_t n_entries;        /* including disabled and skipped ones */
    char **unserved_entries; /* the names of the disabled and skipped ones */
    size_t n_skipped;        /* skipped because of an error */
    char **refused_entries;  /* skipped because of a key that is not safe to ignore */
    unsigned max_processes, max_starts;
    size_t replay_size;
} PoolConfig;

typedef struct PoolOptions {
    MissingPolicy missing;
    bool has_auth;
    bool may_hold_front;      /* the caller handles the "relay" key */
    const PoolConfig *others; /* other pools, whose server names are taken */
    size_t n_others;
    const char *name;     /* of the pool, and of the server if `command` is set */
    char *const *command; /* if set, the only server; the file supplies only defaults */
} PoolOptions;

/* Fills a zeroed PoolConfig. A document that was never loaded counts as an empty file. */
void pool_config_read(Document *d, const PoolOptions *options, PoolConfig *config);
void pool_config_clear(PoolConfig *config);

ServerConfig *pool_config_find(const PoolConfig *config, const char *name);

extern const SettingType type_pool;
