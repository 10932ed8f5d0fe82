/* A whole configuration, as `run` and `check` see it: the front's settings and every pool file. */
#pragma once

#include "lib/config/front-config.h"
#include "lib/config/pool-config.h"

typedef struct RelayConfig {
    FrontConfig front;
    Document front_file;
    Slice front_json; /* points into front_file; absent if there are no settings */
    PoolConfig *pools;
    size_t n_pools;
    char **left_out; /* the pools of added servers whose files have a mistake */
    char *front_path;
    json_object *portal;    /* see portal-config.h; NULL if it is off */
    json_object *telemetry; /* see lib/contract/telemetry.h */
    Report report;
    bool front_is_faulty;
    bool has_auth;  /* also true if relay.json cannot be read */
    bool installed; /* set by the caller: pools get their units' environments, not ours */
} RelayConfig;

/*
 * Reads a directory or a single pool file into a zeroed RelayConfig, and reports every error. Of
 * `options`, set `missing`, `has_auth`, `name` and `command`. With a command, `path` may be NULL.
 */
void relay_config_load(RelayConfig *relay, const char *path, const PoolOptions *options);
/* Like relay_config_load(), to look up a setting: prints nothing, and allows unset variables. */
void relay_config_load_quietly(RelayConfig *relay, const char *path);
void relay_config_clear(RelayConfig *relay);

/* Returns NULL if there is no such pool, or its file cannot be read. */
const PoolConfig *relay_config_find_pool(const RelayConfig *relay, const char *name);

/* Returns false for an entry with a URL whose name is taken, or that still needs an `allow`. */
bool relay_config_serves(const RelayConfig *relay, const ServerConfig *server);

/* Also counts an entry that is disabled or skipped. */
bool relay_config_has_entries(const RelayConfig *relay);

/* Counts only the servers that are served. */
size_t relay_config_count_servers(const RelayConfig *relay);

/* Returns the server that gets the nameless URL when there is no `defaultServer`, or NULL. */
const ServerConfig *relay_config_sole_server(const RelayConfig *relay);
/* Returns true if `defaultServer` makes "/mcp" the hub of all, however many servers there are. */
bool relay_config_defaults_to_hub(const RelayConfig *relay);
bool relay_config_has_server(const RelayConfig *relay, const char *name);
/* Also finds an entry that is disabled or skipped. */
const PoolConfig *relay_config_find_pool_with(const RelayConfig *relay, const char *server);

/* A pool's name becomes part of a unit name and a user name. Logs why a name is invalid. */
bool relay_config_check_pool_name(const char *dir, const char *name);

#define RELOAD_REFUSED "nothing was changed, and the old configuration stays"

/*
 * Returns true if users and usage are in PostgreSQL. The portal and telemetry move their data there
 * when they start.
 */
bool relay_config_shares_database(const RelayConfig *relay);
