#include "cli/common/relay-config.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/common/added-pools.h"
#include "cli/common/units.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/policy-check.h"
#include "lib/config/pool-source.h"
#include "lib/config/portal-config.h"
#include "lib/config/telemetry-config.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

/* A user name has at most 31 characters, and "mcp-pool-" takes nine. */
#define POOL_NAME_MAX 22

static void relay_config_fail(RelayConfig *relay, int error, const char *path) {
    relay->report.n_errors++;
    log_errno(error, "%s", path);
}

bool relay_config_check_pool_name(const char *dir, const char *name) {
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");

    if (size > 0 && size <= POOL_NAME_MAX && !name[size])
        return true;
    log_error("%s/%s.json: a pool's name may have up to %d letters, digits, '-' and '_'", dir, name,
              POOL_NAME_MAX);
    return false;
}

static void relay_config_add_pool(RelayConfig *relay, Document *d, const char *name,
                                  PoolOptions options) {
    PoolConfig *grown = reallocarray(relay->pools, relay->n_pools + 1, sizeof *grown);

    if (!document_allocated(d, grown))
        return;
    options.others = relay->pools = grown;
    options.n_others = relay->n_pools;
    options.has_auth = relay->has_auth;

    PoolConfig *pool = &relay->pools[relay->n_pools++];
    *pool = (PoolConfig){.name = strdup(name), .path = d->root.data ? strdup(d->path) : NULL};
    if (document_allocated(d, pool->name && (pool->path || !d->root.data)))
        pool_config_read(d, &options, pool);
}

static void relay_config_load_pool(RelayConfig *relay, const char *dir, const char *name,
                                   const PoolOptions *options) {
    CLEANUP(document_clear) Document d = {0};
    AUTO_STRV char **environment = NULL;
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s/%s.json", dir, name);
    if (!relay_config_check_pool_name(dir, name)) {
        relay->report.n_errors++;
        return;
    }
    if (relay->installed && unit_environment(name, &environment) == 0)
        relay->report.environment = environment;
    relay->report.hides_homes = relay->installed && unit_hides_homes(name);
    if (pool_source_load(&d, buffer_string(&path), &relay->report))
        relay_config_add_pool(relay, &d, name, *options);
    relay->report.environment = NULL;
}

static void relay_config_load_dir(RelayConfig *relay, const char *dir, const PoolOptions *options) {
    AUTO_FREE char *pools = path_join(dir, "pools");
    AUTO_STRV char **names = NULL;
    struct stat st;

    relay->front_path = path_join(dir, "relay.json");
    if (!pools || !relay->front_path) {
        relay_config_fail(relay, -ENOMEM, dir);
        return;
    }

    bool has_front = lstat(relay->front_path, &st) == 0 || errno != ENOENT;
    if (has_front && document_load(&relay->front_file, relay->front_path, &relay->report))
        relay->front_json = relay->front_file.root;
    relay->has_auth |=
        has_front && (!relay->front_json.data || front_config_requires_auth(relay->front_json));

    int r = path_list_dir(pools, ".json", &names);
    if (r == -ENOENT && !has_front) {
        relay->report.n_errors++;
        log_error("%s: the folder holds neither relay.json nor pools/", dir);
    } else if (r < 0 && r != -ENOENT) {
        relay_config_fail(relay, r, pools);
    } else if (options->command && names) {
        relay->report.n_errors++;
        log_error("%s: pool files cannot be combined with '-- COMMAND'", pools);
    } else {
        for (char **name = names; name && *name; name++)
            if (!added_pool_has_name(*name))
                relay_config_load_pool(relay, pools, *name, options);
    }
}

static void relay_config_load_file(RelayConfig *relay, const char *path, PoolOptions options) {
    if (!pool_source_load(&relay->front_file, path, &relay->report))
        return;
    options.may_hold_front = true;
    relay->front_json = jtext_find(relay->front_file.root, "relay");
    relay->has_auth |= front_config_requires_auth(relay->front_json);
    relay_config_add_pool(relay, &relay->front_file, options.name, options);
    /* The front does not get the pool's secrets, so its settings must not rely on them. */
    strv_clear(&relay->front_file.secrets);
}

const PoolConfig *relay_config_find_pool(const RelayConfig *relay, const char *name) {
    for (size_t i = 0; i < relay->n_pools; i++)
        if (strcmp(relay->pools[i].name, name) == 0)
            return &relay->pools[i];
    return NULL;
}

bool relay_config_has_server(const RelayConfig *relay, const char *name) {
    for (size_t i = 0; i < relay->n_pools; i++)
        if (pool_config_find(&relay->pools[i], name))
            return true;
    return false;
}

const PoolConfig *relay_config_find_pool_with(const RelayConfig *relay, const char *name) {
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        if (pool_config_find(pool, name) || strv_contains(pool->unserved_entries, name))
            return pool;
    return NULL;
}

static bool fits_a_server(const RelayConfig *relay, char *glob) {
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            if (pool->servers[i].scope != SCOPE_BROADCAST &&
                MATCHES_ANY(pool->servers[i].name, glob))
                return true;
    return false;
}

static void relay_config_check_hubs(RelayConfig *relay) {
    for (size_t i = 0; i < relay->front.hubs.count; i++) {
        const HubConfig *hub = &relay->front.hubs.all[i];
        Slice location = jtext_find(jtext_find(relay->front_json, "hubs"), hub->name);

        for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
            const ServerConfig *s = pool_config_find(pool, hub->name);

            if (s)
                document_report(&relay->front_file, s->origin ? LOG_WARNING : LOG_ERR, location,
                                "hub \"%s\" has the name of a server%s", hub->name,
                                s->origin ? " with a URL, which is skipped" : "");
        }
        for (char **glob = hub->servers.allow; glob && *glob; glob++)
            if (!fits_a_server(relay, *glob))
                document_warning(&relay->front_file, location,
                                 "hub \"%s\": \"%s\" fits no server that a hub can have", hub->name,
                                 *glob);
    }
}

static void relay_config_check_default_server(RelayConfig *relay) {
    const char *name = relay->front.default_server;

    /* Without any server, `run` serves the demo, and checks again. */
    if (!name || relay_config_count_servers(relay) == 0 || relay_config_has_server(relay, name) ||
        strcmp(name, HUB_OF_ALL) == 0 || hub_configs_find(&relay->front.hubs, slice_of(name)))
        return;
    document_report(&relay->front_file, relay->left_out ? LOG_WARNING : LOG_ERR,
                    jtext_find(relay->front_json, "defaultServer"),
                    "defaultServer \"%s\" is not among the servers and hubs", name);
}

static void check_auth_of_server(RelayConfig *relay, const PoolConfig *pool,
                                 const ServerConfig *server, const Tokens *tokens) {
    Document d = {.path = pool->path, .report = &relay->report, .server = server->name};

    policy_check_rule_users(&d, &server->rules, &relay->front.auth, tokens);
    if (!server->awaits_allow)
        policy_check_users(&d, &server->access, &relay->front.auth, tokens);
    else if (relay->front.auth.mode == AUTH_REQUIRED)
        document_warning(&d, SLICE_NONE,
                         "not served until it has \"allow\" of its own, since its fixed headers or "
                         "its URL may hold one person's token; [\"*\"] lets everyone use that");
}

static void relay_config_check_auth(RelayConfig *relay, const char *config) {
    AUTO_FREE char *path = tokens_path_for(config);
    CLEANUP(tokens_clear) Tokens tokens = {0};

    if (path)
        tokens_load_file(path, &relay->report, &tokens);
    if (tokens.count > 0 && relay->front.auth.mode != AUTH_REQUIRED) {
        relay->report.n_warnings++;
        if (!relay->report.hide_warnings)
            log_warning("%s: these tokens count only once \"auth\" is an object, such as {}", path);
    }
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (size_t i = 0; pool->path && i < pool->n_servers; i++)
            check_auth_of_server(relay, pool, &pool->servers[i], &tokens);
    for (size_t i = 0; i < relay->front.hubs.count; i++)
        policy_check_users(&relay->front_file,
                           &(AccessConfig){.allow = relay->front.hubs.all[i].allow},
                           &relay->front.auth, &tokens);
}

/* Loads the secrets for the settings that the front ignores: the portal's and telemetry's. */
static void relay_config_load_own_secrets(RelayConfig *relay) {
    Document *d = &relay->front_file;
    AUTO_FREE char *dir = path_dir_of(d->path), *usual = dir ? path_join(dir, "relay.json") : NULL;

    if (usual)
        pool_source_add_secrets(d, usual);
    if (usual && strcmp(basename(d->path), "relay.json") != 0)
        pool_source_add_secrets(d, d->path);
}

static void relay_config_load_portal(RelayConfig *relay) {
    Slice value = jtext_find(jtext_find(relay->front_json, "auth"), "portal");
    Document *d = &relay->front_file;
    const char *url = relay->front.public_url;

    relay_config_load_own_secrets(relay);
    relay->portal = portal_config_read(d, value);
    strv_clear(&d->secrets);

    /* A run knows its own address. */
    if (!url && (relay->installed || jtext_find(relay->front_json, "publicUrl").data))
        document_error(d, value,
                       "the portal needs publicUrl, the URL at which people reach the relay, such "
                       "as \"https://mcp.example.com\"");
    else if (url && !url_is_secure(slice_of(url)))
        document_warning(d, value,
                         "publicUrl is not https, so passwords would travel in the clear, and most "
                         "clients refuse to sign in");
}

static void relay_config_load_telemetry(RelayConfig *relay) {
    relay->telemetry = json_object_new_object();
    jtree_put_bytes(relay->telemetry, "database", jtree_get_bytes(relay->portal, "database"));
    jtree_put_bytes(relay->telemetry, "node", slice_of(relay->front.node.text));
    jtree_put_int(relay->telemetry, "recordKeep", (int64_t)(relay->front.record_keep / SECOND));
    jtree_put_int(relay->telemetry, "recordSize", (int64_t)relay->front.record_size);
    if (relay->portal)
        jtree_put_bytes(relay->telemetry, "publicUrl", slice_of(relay->front.public_url));
    if (!relay->front.has_otlp && !relay->front.has_notify)
        return;
    relay_config_load_own_secrets(relay);
    telemetry_config_read(&relay->front_file, jtext_find(relay->front_json, "otlp"),
                          relay->telemetry);
    notify_config_read(&relay->front_file, jtext_find(relay->front_json, "notify"),
                       relay->telemetry);
    strv_clear(&relay->front_file.secrets);
}

static void relay_config_check_personal(RelayConfig *relay, const PoolConfig *pool) {
    for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
        if (s->personal && !relay->portal)
            document_report(
                &(Document){.path = pool->path, .report = &relay->report, .server = s->name},
                s->origin ? LOG_WARNING : LOG_ERR, SLICE_NONE,
                "people's own credentials need the portal: \"auth\": {\"portal\": {}}");
}

static void relay_config_check_added(RelayConfig *relay, const PoolConfig *pool) {
    relay_config_check_personal(relay, pool);
    for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
        const char *clash = added_name_clash(relay, (size_t)(pool - relay->pools), s->name);

        if (clash && s->added_by)
            document_report(
                &(Document){.path = pool->path, .report = &relay->report, .server = s->name},
                LOG_ERR, SLICE_NONE, "its name %s", clash);
    }
}

static void relay_config_load_or_leave_out(RelayConfig *relay, const char *dir, const char *name,
                                           const PoolOptions *options) {
    unsigned n_errors = relay->report.n_errors;
    size_t n_pools = relay->n_pools;

    relay_config_load_pool(relay, dir, name, options);
    if (relay->n_pools > n_pools)
        relay_config_check_added(relay, &relay->pools[n_pools]);
    if (relay->report.n_errors == n_errors)
        return;
    if (relay->n_pools > n_pools)
        pool_config_clear(&relay->pools[--relay->n_pools]);
    if (strv_push(&relay->left_out, slice_of(name)) == 0)
        relay->report.n_errors = n_errors;
    if (!relay->report.hide_errors)
        log_warning("pool %s is left out, and the others are served", name);
}

/* It decides only the order, so it need not be exact. */
static bool seems_taken_over(const char *dir, const char *name) {
    AUTO_BUFFER Buffer path = {0}, bytes = {0};

    buffer_printf(&path, "%s/%s.json", dir, name);
    document_read_file(buffer_string(&path), DOCUMENT_MAX, &bytes);
    return !strstr(buffer_string(&bytes), "\"addedBy\"");
}

/* These come last, so that they yield to all else, also to those that have been taken over. */
static void relay_config_load_added(RelayConfig *relay, const char *dir,
                                    const PoolOptions *options) {
    AUTO_FREE char *pools = path_join(dir, "pools");
    AUTO_STRV char **names = NULL, **last = NULL;

    if (pools && !options->command)
        path_list_dir(pools, ".json", &names);
    for (char **name = names; name && *name; name++)
        if (added_pool_has_name(*name) &&
            (seems_taken_over(pools, *name) || strv_push(&last, slice_of(*name)) < 0))
            relay_config_load_or_leave_out(relay, pools, *name, options);
    for (char **name = last; name && *name; name++)
        relay_config_load_or_leave_out(relay, pools, *name, options);
}

void relay_config_load(RelayConfig *relay, const char *path, const PoolOptions *options) {
    Document none = {.path = "the command line", .report = &relay->report};
    struct stat st;

    relay->front_file = none;
    relay->has_auth = options->has_auth;
    if (path && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        relay_config_load_dir(relay, path, options);
    else if (path)
        relay_config_load_file(relay, path, *options);
    if (options->command && relay->n_pools == 0)
        relay_config_add_pool(relay, &none, options->name, *options);

    unsigned n_errors = relay->report.n_errors;
    front_config_read(&relay->front_file, relay->front_json, &relay->front);
    if (relay->front.auth.has_portal)
        relay_config_load_portal(relay);
    relay_config_load_telemetry(relay);
    relay->front_is_faulty = relay->report.n_errors > n_errors;
    for (size_t i = 0; i < relay->n_pools; i++)
        relay_config_check_personal(relay, &relay->pools[i]);
    if (path && relay->front_path)
        relay_config_load_added(relay, path, options);
    relay_config_check_default_server(relay);
    relay_config_check_hubs(relay);
    if (path)
        relay_config_check_auth(relay, path);
}

void relay_config_load_quietly(RelayConfig *relay, const char *path) {
    relay->report = (Report){.hide_warnings = true, .hide_errors = true};
    relay_config_load(relay, path, &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
}

void relay_config_clear(RelayConfig *relay) {
    for (size_t i = 0; i < relay->n_pools; i++)
        pool_config_clear(&relay->pools[i]);
    free(relay->pools);
    strv_clear(&relay->left_out);
    free(relay->front_path);
    jtree_unref(&relay->portal);
    jtree_unref(&relay->telemetry);
    front_config_clear(&relay->front);
    document_clear(&relay->front_file);
    *relay = (RelayConfig){0};
}

static bool is_outranked(const RelayConfig *relay, const ServerConfig *server) {
    bool is_earlier = true;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        const ServerConfig *rival = pool_config_find(pool, server->name);

        if (rival && rival != server && (is_earlier || !rival->origin))
            return true;
        is_earlier &= rival != server;
    }
    return hub_configs_find(&relay->front.hubs, slice_of(server->name));
}

bool relay_config_serves(const RelayConfig *relay, const ServerConfig *server) {
    return !server->origin || (!is_outranked(relay, server) &&
                               (!server->awaits_allow || relay->front.auth.mode != AUTH_REQUIRED));
}

bool relay_config_has_entries(const RelayConfig *relay) {
    for (size_t i = 0; i < relay->n_pools; i++)
        if (relay->pools[i].n_entries > 0)
            return true;
    return false;
}

size_t relay_config_count_servers(const RelayConfig *relay) {
    size_t n = 0;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            n += relay_config_serves(relay, &pool->servers[i]);
    return n;
}

bool relay_config_defaults_to_hub(const RelayConfig *relay) {
    return slice_is(slice_of(relay->front.default_server), HUB_OF_ALL) &&
           !relay_config_has_server(relay, HUB_OF_ALL);
}

const ServerConfig *relay_config_sole_server(const RelayConfig *relay) {
    const ServerConfig *last[2] = {0};
    size_t count[2] = {0};

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
            if (!s->origin || !is_outranked(relay, s)) {
                last[s->origin != NULL] = s;
                count[s->origin != NULL]++;
            }
    return count[false] == 1                       ? last[false]
           : count[false] == 0 && count[true] == 1 ? last[true]
                                                   : NULL;
}

bool relay_config_shares_database(const RelayConfig *relay) {
    return jtree_get_bytes(relay->portal, "database").data;
}
