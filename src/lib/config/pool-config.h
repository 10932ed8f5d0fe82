/* A pool file: the `mcpServers` file that desktop clients use, with our settings added. */
#pragma once

#include "lib/config/server-config.h"

typedef struct PoolConfig {
    char *name, *path; /* the caller's to set */
    ServerConfig *servers;
    size_t n_servers;
    size_t n_entries;        /* with those that are disabled or skipped */
    char **unserved_entries; /* the names of those */
    size_t n_skipped;        /* for a mistake */
    char **refused_entries;  /* those of them with a key that is not safe to ignore */
    unsigned max_processes, max_starts;
    size_t replay_size;
} PoolConfig;

typedef struct PoolOptions {
    Missing missing;
    bool has_auth;
    bool may_hold_front;      /* the caller deals with the "relay" key */
    const PoolConfig *others; /* whose names are taken */
    size_t n_others;
    const char *name;     /* the pool's, and that of the server for `command` */
    char *const *command; /* if set, it is the one server, and the file gives only defaults */
} PoolOptions;

/* Fills a zeroed PoolConfig. A document that was never loaded stands for an empty file. */
void pool_config_read(Document *d, const PoolOptions *options, PoolConfig *config);
void pool_config_clear(PoolConfig *config);

ServerConfig *pool_config_find(const PoolConfig *config, const char *name);
