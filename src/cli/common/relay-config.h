/* A whole configuration, as `run` and `check` see it: the front's settings and every pool file. */
#pragma once

#include "lib/config/front-config.h"
#include "lib/config/pool-config.h"

typedef struct RelayConfig {
    FrontConfig front;
    Document front_file;
    Slice front_json; /* in front_file; absent if there are no settings */
    PoolConfig *pools;
    size_t n_pools;
    char *front_path;
    json_object *portal;    /* see portal-config.h; NULL if it is off */
    json_object *telemetry; /* see telemetry-config.h, and "database" and "node" */
    Report report;
    bool front_is_faulty;
    bool has_auth;  /* or may have, if relay.json cannot be read */
    bool installed; /* the caller's to set: pools get their units' environments, not ours */
} RelayConfig;

/*
 * Reads a folder or one pool file into a zeroed RelayConfig, and reports every mistake. Of the
 * options, `missing`, `has_auth` and the command count. With a command, `path` may be NULL.
 */
void relay_config_load(RelayConfig *relay, const char *path, const PoolOptions *options);
/* The same, to look a setting up: it prints nothing, and variables may be missing. */
void relay_config_load_quietly(RelayConfig *relay, const char *path);
void relay_config_clear(RelayConfig *relay);

/* NULL if there is none, or its file cannot be read. */
const PoolConfig *relay_config_find_pool(const RelayConfig *relay, const char *name);

/* An entry with a URL may be skipped for its name, or closed until it has `allow`. */
bool relay_config_serves(const RelayConfig *relay, const ServerConfig *server);

/* Of those that it serves. */
size_t relay_config_count_servers(const RelayConfig *relay);

/* The one that has the URL with no name in it if there is no `defaultServer`, or NULL. */
const ServerConfig *relay_config_sole_server(const RelayConfig *relay);
bool relay_config_has_server(const RelayConfig *relay, const char *name);

/* A pool's name becomes part of a unit's and a user's. Logs why one will not do. */
bool relay_config_check_pool_name(const char *dir, const char *name);

#define RELOAD_REFUSED "nothing was changed, and the old configuration stays"

/* Whether people and usage are in PostgreSQL. Their programs move them there when they start. */
bool relay_config_shares_database(const RelayConfig *relay);
