/* A whole configuration, as `run` and `check` see it: the front's settings and every pool file. */
#pragma once

#include "config/front-config.h"
#include "config/pool-config.h"

typedef struct Setup {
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
    bool has_login; /* or may have, if relay.json cannot be read */
    bool installed; /* the caller's to set: pools get their units' environments, not ours */
} Setup;

/*
 * Reads a folder or one pool file into a zeroed Setup, and reports every mistake. Of the options,
 * `missing`, `has_login` and the command count. With a command, `path` may be NULL.
 */
void setup_load(Setup *setup, const char *path, const PoolOptions *options);
/* The same, to look a setting up: it prints nothing, and variables may be missing. */
void setup_load_quietly(Setup *setup, const char *path);
void setup_clear(Setup *setup);

/* NULL if there is none, or its file cannot be read. */
const PoolConfig *setup_find_pool(const Setup *setup, const char *name);

/* An entry with a URL may be skipped for its name, or closed until it has `allow`. */
bool setup_serves(const Setup *setup, const ServerConfig *server);

/* Of those that it serves. */
size_t setup_count_servers(const Setup *setup);

/* The one that has the URL with no name in it if there is no `defaultServer`, or NULL. */
const ServerConfig *setup_sole_server(const Setup *setup);
bool setup_has_server(const Setup *setup, const char *name);

/* A pool's name becomes part of a unit's and a user's. Logs why one will not do. */
bool setup_check_pool_name(const char *folder, const char *name);

#define RELOAD_REFUSED "nothing was changed, and the old configuration stays"

/* Whether people and usage are in PostgreSQL. Their programs move them there when they start. */
bool setup_shares_database(const Setup *setup);
