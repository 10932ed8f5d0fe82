#include "cli/setup.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/strv.h"
#include "cli/units.h"
#include "config/policy-check.h"
#include "config/pool-source.h"
#include "config/portal-config.h"
#include "config/telemetry-config.h"
#include "protocol/http/url.h"
#include "protocol/json/json-text.h"

/* A user's name has at most 31 characters, and "mcp-pool-" takes nine. */
#define POOL_NAME_MAX 22

static void setup_fail(Setup *setup, int error, const char *path) {
    setup->report.n_errors++;
    log_errno(error, "%s", path);
}

bool setup_check_pool_name(const char *folder, const char *name) {
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");

    if (size > 0 && size <= POOL_NAME_MAX && !name[size])
        return true;
    log_error("%s/%s.json: a pool's name may have up to %d letters, digits, '-' and '_'", folder,
              name, POOL_NAME_MAX);
    return false;
}

static void setup_add_pool(Setup *setup, Document *d, const char *name, PoolOptions options) {
    PoolConfig *grown = reallocarray(setup->pools, setup->n_pools + 1, sizeof *grown);

    if (!document_allocated(d, grown))
        return;
    options.others = setup->pools = grown;
    options.n_others = setup->n_pools;
    options.has_login = setup->has_login;

    PoolConfig *pool = &setup->pools[setup->n_pools++];
    *pool = (PoolConfig){.name = strdup(name), .path = d->root.data ? strdup(d->path) : NULL};
    if (document_allocated(d, pool->name && (pool->path || !d->root.data)))
        pool_config_read(d, &options, pool);
}

static void setup_load_pools(Setup *setup, const char *folder, char *const *names,
                             const PoolOptions *options) {
    for (; names && *names; names++) {
        CLEANUP(document_clear) Document d = {0};
        AUTO_BUFFER Buffer path = {0};

        buffer_printf(&path, "%s/%s.json", folder, *names);
        if (!setup_check_pool_name(folder, *names)) {
            setup->report.n_errors++;
            continue;
        }

        AUTO_STRV char **environment = NULL;
        if (setup->installed && unit_environment(*names, &environment) == 0)
            setup->report.environment = environment;
        setup->report.hides_homes = setup->installed && unit_hides_homes(*names);
        if (pool_source_load(&d, buffer_string(&path), &setup->report))
            setup_add_pool(setup, &d, *names, *options);
        setup->report.environment = NULL;
    }
}

static void setup_load_folder(Setup *setup, const char *folder, const PoolOptions *options) {
    AUTO_FREE char *pools = path_join(folder, "pools");
    AUTO_STRV char **names = NULL;
    struct stat st;

    setup->front_path = path_join(folder, "relay.json");
    if (!pools || !setup->front_path) {
        setup_fail(setup, -ENOMEM, folder);
        return;
    }

    bool has_front = lstat(setup->front_path, &st) == 0 || errno != ENOENT;
    if (has_front && document_load(&setup->front_file, setup->front_path, &setup->report))
        setup->front_json = setup->front_file.root;
    setup->has_login |=
        has_front && (!setup->front_json.data || front_config_asks_for_login(setup->front_json));

    int r = path_list_folder(pools, ".json", &names);
    if (r == -ENOENT && !has_front) {
        setup->report.n_errors++;
        log_error("%s: the folder holds neither relay.json nor pools/", folder);
    } else if (r < 0 && r != -ENOENT) {
        setup_fail(setup, r, pools);
    } else if (options->command && names) {
        setup->report.n_errors++;
        log_error("%s: pool files cannot be combined with '-- COMMAND'", pools);
    } else
        setup_load_pools(setup, pools, names, options);
}

static void setup_load_file(Setup *setup, const char *path, PoolOptions options) {
    if (!pool_source_load(&setup->front_file, path, &setup->report))
        return;
    options.may_hold_front = true;
    setup->front_json = json_find(setup->front_file.root, "relay");
    setup->has_login |= front_config_asks_for_login(setup->front_json);
    setup_add_pool(setup, &setup->front_file, options.name, options);
    /* The front will not have them. */
    strv_clear(&setup->front_file.secrets);
}

const PoolConfig *setup_find_pool(const Setup *setup, const char *name) {
    for (size_t i = 0; i < setup->n_pools; i++)
        if (strcmp(setup->pools[i].name, name) == 0)
            return &setup->pools[i];
    return NULL;
}

bool setup_has_server(const Setup *setup, const char *name) {
    for (size_t i = 0; i < setup->n_pools; i++)
        if (pool_config_find(&setup->pools[i], name))
            return true;
    return false;
}

static bool fits_a_server(const Setup *setup, char *glob) {
    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            if (pool->servers[i].scope != SCOPE_BROADCAST && FITS_ANY(pool->servers[i].name, glob))
                return true;
    return false;
}

static void setup_check_hubs(Setup *setup) {
    for (size_t i = 0; i < setup->front.hubs.count; i++) {
        const HubConfig *hub = &setup->front.hubs.all[i];
        Slice place = json_find(json_find(setup->front_json, "hubs"), hub->name);

        for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++) {
            const ServerConfig *s = pool_config_find(pool, hub->name);

            if (s)
                document_report(&setup->front_file, s->origin ? LOG_WARNING : LOG_ERR, place,
                                "hub \"%s\" has the name of a server%s", hub->name,
                                s->origin ? " with a URL, which is skipped" : "");
        }
        for (char **glob = hub->servers.allow; glob && *glob; glob++)
            if (!fits_a_server(setup, *glob))
                document_warning(&setup->front_file, place,
                                 "hub \"%s\": \"%s\" fits no server that a hub can have", hub->name,
                                 *glob);
    }
}

static void setup_check_default_server(Setup *setup) {
    const char *name = setup->front.default_server;

    /* Without any server, `run` serves the demo, and checks again. */
    if (!name || setup_count_servers(setup) == 0 || setup_has_server(setup, name) ||
        strcmp(name, HUB_OF_ALL) == 0 || hub_configs_find(&setup->front.hubs, slice_of(name)))
        return;
    document_error(&setup->front_file, json_find(setup->front_json, "defaultServer"),
                   "defaultServer \"%s\" is not among the servers and hubs", name);
}

static void check_logins_of_server(Setup *setup, const PoolConfig *pool, const ServerConfig *server,
                                   const Tokens *tokens) {
    Document d = {.path = pool->path, .report = &setup->report, .server = server->name};

    if (!server->awaits_allow)
        policy_check_logins(&d, &server->access, &setup->front.auth, tokens);
    else if (setup->front.auth.mode == AUTH_LOGIN)
        document_warning(&d, SLICE_NONE,
                         "not served until it has \"allow\" of its own, since its fixed headers or "
                         "its URL may hold one person's token; [\"*\"] lets everyone use that");
}

static void setup_check_logins(Setup *setup, const char *config) {
    AUTO_FREE char *path = tokens_path_for(config);
    CLEANUP(tokens_clear) Tokens tokens = {0};

    if (path)
        tokens_load_file(path, &setup->report, &tokens);
    if (tokens.count > 0 && setup->front.auth.mode != AUTH_LOGIN) {
        setup->report.n_warnings++;
        if (!setup->report.hide_warnings)
            log_warning("%s: these tokens count only once \"auth\" is an object, such as {}", path);
    }
    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (size_t i = 0; pool->path && i < pool->n_servers; i++)
            check_logins_of_server(setup, pool, &pool->servers[i], &tokens);
    for (size_t i = 0; i < setup->front.hubs.count; i++)
        policy_check_logins(&setup->front_file,
                            &(AccessConfig){.allow = setup->front.hubs.all[i].allow},
                            &setup->front.auth, &tokens);
}

/* For the settings that the front passes over. */
static void setup_load_own_secrets(Setup *setup) {
    Document *d = &setup->front_file;
    AUTO_FREE char *folder = path_folder_of(d->path),
                   *usual = folder ? path_join(folder, "relay.json") : NULL;

    if (usual)
        pool_source_add_secrets(d, usual);
    if (usual && strcmp(basename(d->path), "relay.json") != 0)
        pool_source_add_secrets(d, d->path);
}

static void setup_load_portal(Setup *setup) {
    Slice value = json_find(json_find(setup->front_json, "auth"), "portal");
    Document *d = &setup->front_file;
    const char *url = setup->front.public_url;

    setup_load_own_secrets(setup);
    setup->portal = portal_config_read(d, value);
    strv_clear(&d->secrets);

    /* A run knows its own address. */
    if (!url && (setup->installed || json_find(setup->front_json, "publicUrl").data))
        document_error(d, value,
                       "the portal needs publicUrl, the URL at which people reach the relay, such "
                       "as \"https://mcp.example.com\"");
    else if (url && !url_is_secure(slice_of(url)))
        document_warning(d, value,
                         "publicUrl is not https, so passwords would travel in the clear, and most "
                         "clients refuse to sign in");
}

static void setup_load_telemetry(Setup *setup) {
    setup->telemetry = json_object_new_object();
    json_put_bytes(setup->telemetry, "database", json_get_bytes(setup->portal, "database"));
    json_put_bytes(setup->telemetry, "node", slice_of(setup->front.node.text));
    if (!setup->front.has_otlp)
        return;
    setup_load_own_secrets(setup);
    telemetry_config_read(&setup->front_file, json_find(setup->front_json, "otlp"),
                          setup->telemetry);
    strv_clear(&setup->front_file.secrets);
}

static void setup_check_personal(Setup *setup) {
    for (size_t i = 0; !setup->portal && i < setup->n_pools; i++)
        for (size_t j = 0; j < setup->pools[i].n_servers; j++) {
            const ServerConfig *s = &setup->pools[i].servers[j];

            if (s->personal)
                document_report(
                    &(Document){
                        .path = setup->pools[i].path, .report = &setup->report, .server = s->name},
                    s->origin ? LOG_WARNING : LOG_ERR, SLICE_NONE,
                    "people's own credentials need the portal: \"auth\": {\"portal\": {}}");
        }
}

void setup_load(Setup *setup, const char *path, const PoolOptions *options) {
    Document none = {.path = "the command line", .report = &setup->report};
    struct stat st;

    setup->front_file = none;
    setup->has_login = options->has_login;
    if (path && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        setup_load_folder(setup, path, options);
    else if (path)
        setup_load_file(setup, path, *options);
    if (options->command && setup->n_pools == 0)
        setup_add_pool(setup, &none, options->name, *options);

    unsigned n_errors = setup->report.n_errors;
    front_config_read(&setup->front_file, setup->front_json, &setup->front);
    if (setup->front.auth.has_portal)
        setup_load_portal(setup);
    setup_load_telemetry(setup);
    setup->front_is_faulty = setup->report.n_errors > n_errors;
    setup_check_personal(setup);
    setup_check_default_server(setup);
    setup_check_hubs(setup);
    if (path)
        setup_check_logins(setup, path);
}

void setup_load_quietly(Setup *setup, const char *path) {
    setup->report = (Report){.hide_warnings = true, .hide_errors = true};
    setup_load(setup, path, &(PoolOptions){.missing = MISSING_IS_FINE, .name = "default"});
}

void setup_clear(Setup *setup) {
    for (size_t i = 0; i < setup->n_pools; i++)
        pool_config_clear(&setup->pools[i]);
    free(setup->pools);
    free(setup->front_path);
    json_unref(&setup->portal);
    json_unref(&setup->telemetry);
    front_config_clear(&setup->front);
    document_clear(&setup->front_file);
    *setup = (Setup){0};
}

static bool is_outranked(const Setup *setup, const ServerConfig *server) {
    bool is_earlier = true;

    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++) {
        const ServerConfig *rival = pool_config_find(pool, server->name);

        if (rival && rival != server && (is_earlier || !rival->origin))
            return true;
        is_earlier &= rival != server;
    }
    return hub_configs_find(&setup->front.hubs, slice_of(server->name));
}

bool setup_serves(const Setup *setup, const ServerConfig *server) {
    return !server->origin || (!is_outranked(setup, server) &&
                               (!server->awaits_allow || setup->front.auth.mode != AUTH_LOGIN));
}

size_t setup_count_servers(const Setup *setup) {
    size_t n = 0;

    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            n += setup_serves(setup, &pool->servers[i]);
    return n;
}

const ServerConfig *setup_sole_server(const Setup *setup) {
    const ServerConfig *last[2] = {0};
    size_t count[2] = {0};

    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
            if (!s->origin || !is_outranked(setup, s)) {
                last[s->origin != NULL] = s;
                count[s->origin != NULL]++;
            }
    return count[false] == 1                       ? last[false]
           : count[false] == 0 && count[true] == 1 ? last[true]
                                                   : NULL;
}

bool setup_shares_database(const Setup *setup) {
    return json_get_bytes(setup->portal, "database").data;
}
