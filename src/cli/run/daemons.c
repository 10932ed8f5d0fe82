/* The daemons of a run: their arguments, their sockets, and how a run reloads them. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/common/added-pools.h"
#include "cli/common/pool-paths.h"
#include "cli/common/portal-settings.h"
#include "cli/reload/plan.h"
#include "cli/run/nginx.h"
#include "cli/run/run-private.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/storage.h"
#include "lib/contract/control.h"
#include "lib/contract/telemetry.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"

#define FRONT_CONFIG "relay.json"
#define KEYS_SOCKET "keys.sock"
#define PORTAL_SETTINGS "portal.json"
#define TELEMETRY_SETTINGS "telemetry.json"
#define PORTAL_DAEMON "the portal"
#define ADDITIONS_DAEMON "the program that adds servers"
#define TELEMETRY_DAEMON "the telemetry program"

static char *run_storage_path(const Run *run, StorageId id, const char *pool) {
    AUTO_FREE char *own = path_join(run->workspace.path, STATE_DIR);

    return own ? storage_path(id, run->arguments->state ?: own, pool) : NULL;
}

static void warn_of_what_does_not_last(const Run *run, const PoolConfig *pool) {
    for (size_t i = 0; !run->arguments->state && i < pool->n_servers; i++) {
        const ServerConfig *s = &pool->servers[i];

        if (s->pin)
            log_warning(
                "server \"%s\": without --state, its tools are trusted anew by each run (pin)",
                s->name);
        if (s->uses_server_data || s->uses_user_data)
            log_warning("server \"%s\": without --state, its data lasts only as long as this run",
                        s->name);
    }
}

/* For a pool that is already running, only changes the arguments of its next start. */
static int run_put_pool(Run *run, const PoolConfig *pool, bool is_new) {
    static const char *const dirs[] = {LINK_DIR, OBSERVE_DIR, PORTAL_DIR, CONTROL_DIR};
    AUTO_STRV char **argv = NULL, **sockets = NULL;
    AUTO_BUFFER Buffer name = {0};
    AUTO_FREE char *program = NULL, *state = run_storage_path(run, STORAGE_SESSIONS, pool->name),
                   *pins = run_storage_path(run, STORAGE_PINS, pool->name),
                   *records = path_join(run->workspace.path, TELEMETRY_DIR);
    bool ok = true;

    if (path_find_program("mcp-relay-pool", &program) < 0)
        return -ENOENT;

    for (size_t i = 0; i < ELEMENTSOF(dirs); i++) {
        AUTO_BUFFER Buffer socket = {0};

        buffer_printf(&socket, "%s/%s" SOCKET_SUFFIX, dirs[i], pool->name);
        ok &= !socket.failed && strv_push(&sockets, buffer_slice(&socket)) == 0;
    }
    buffer_printf(&name, "pool %s", pool->name);
    warn_of_what_does_not_last(run, pool);
    if (!ok || name.failed || !state || !pins || !records ||
        strv_extend(&argv, (char *[]){program, "--checked", "--name", pool->name, "--state", state,
                                      "--pins", pins, "--telemetry", records, NULL}) < 0 ||
        pool_paths_add(&argv, &run->relay, pool, &run->workspace, run->arguments->state) < 0 ||
        (run->relay.n_pools > 1 && strv_push(&argv, SLICE("--others")) < 0) ||
        (run->relay.has_auth && strv_push(&argv, SLICE("--login")) < 0) ||
        (pool->path && strv_extend(&argv, (char *[]){"--config", pool->path, NULL}) < 0) ||
        strv_push(&argv, SLICE("--")) < 0 || strv_extend(&argv, run->command) < 0)
        return log_errno(-ENOMEM, "cannot start pool %s", pool->name);
    return is_new ? supervisor_add_daemon(run->supervisor, name.data, argv, sockets)
                  : supervisor_set_argv(run->supervisor, name.data, argv);
}

bool run_uses_own_token(const Run *run) {
    return !run->address.is_loopback && run->relay.front.auth.mode == AUTH_LOOPBACK;
}

/* The front never reads a pool file, so it gets its settings in a file of their own. */
static int run_write_front_config(const Run *run) {
    Slice given = run->relay.front_json.data ? run->relay.front_json : SLICE("{}");
    AUTO_BUFFER Buffer settings = {0};
    char hash[sizeof TOKEN_HASH_PREFIX + sizeof(DigestText)];
    bool has_token = run_uses_own_token(run);

    snprintf(hash, sizeof hash, TOKEN_HASH_PREFIX "%s",
             digest_format(&run->own_token.digest, &(DigestText){0}).data);
    /* The token blocks DNS rebinding, so any Host header will do. */
    jwrite_to(
        &settings,
        J_OBJECT(NULL,
                 J_IF(has_token, J_OBJECT("auth", J_OBJECT("tokens", J_STRING("owner", hash)))),
                 J_IF(has_token && !jtext_find(given, "hosts").data,
                      J_ARRAY("hosts", J_STRING(NULL, "*"))),
                 J_IF(run->relay.portal && !jtext_find(given, "publicUrl").data,
                      J_STRING("publicUrl", run->relay.front.public_url)),
                 J_IF(!jtext_is_empty(given), J_RUN(jtext_inside(given)))));
    return workspace_write(&run->workspace, FRONT_CONFIG, &settings);
}

static int run_add_keys_if_needed(Run *run) {
    AUTO_FREE char *cache = run_storage_path(run, STORAGE_KEYS, NULL), *program = NULL;

    if (run->has_keys || !run->relay.front.auth.oauth.issuer)
        return 0;
    if (!cache || path_find_program("mcp-relay-keys", &program) < 0)
        return -ENOENT;

    int r = supervisor_add_daemon(run->supervisor, "the key fetcher",
                                  (char *[]){program, "--cache", cache, NULL},
                                  (char *[]){KEYS_SOCKET, NULL});
    run->has_keys = r == 0;
    return r;
}

static int run_add_hub(Run *run) {
    AUTO_FREE char *state = run_storage_path(run, STORAGE_HUB, NULL),
                   *pools = path_join(run->workspace.path, LINK_DIR),
                   *records = path_join(run->workspace.path, TELEMETRY_DIR), *program = NULL;

    if (!state || !pools || !records || path_find_program("mcp-relay-hub", &program) < 0)
        return -ENOENT;
    return supervisor_add_daemon_on_demand(
        run->supervisor, "the hub",
        (char *[]){program, "--pools", pools, "--state", state, "--telemetry", records, NULL},
        (char *[]){LINK_DIR "/" HUB_NAME SOCKET_SUFFIX, PORTAL_DIR "/" HUB_NAME SOCKET_SUFFIX,
                   CONTROL_DIR "/" HUB_NAME SOCKET_SUFFIX, NULL});
}

static int run_write_telemetry_settings(const Run *run) {
    AUTO_BUFFER Buffer text = {0};

    jtree_write(&text, run->relay.telemetry);
    return workspace_write(&run->workspace, TELEMETRY_SETTINGS, &text);
}

static int run_add_telemetry(Run *run) {
    AUTO_FREE char *state = run_storage_path(run, STORAGE_USAGE, NULL),
                   *settings = path_join(run->workspace.path, TELEMETRY_SETTINGS), *program = NULL;

    if (!state || !settings || path_find_program("mcp-relay-telemetry", &program) < 0 ||
        workspace_make_dir(&run->workspace, TELEMETRY_DIR) < 0 ||
        run_write_telemetry_settings(run) < 0)
        return -ENOENT;
    return supervisor_add_sink(run->supervisor, TELEMETRY_DAEMON,
                               (char *[]){program, "--state", state, "--plan", settings, NULL},
                               (char *[]){TELEMETRY_DIR "/" RECORDS_SOCKET,
                                          OBSERVE_DIR "/" TELEMETRY_NAME SOCKET_SUFFIX,
                                          PORTAL_DIR "/" TELEMETRY_NAME SOCKET_SUFFIX,
                                          CONTROL_DIR "/" TELEMETRY_NAME SOCKET_SUFFIX, NULL});
}

/* The portal needs a URL, so publicUrl defaults to the run's own address. */
static int run_choose_public_url(Run *run) {
    AUTO_BUFFER Buffer url = {0};

    if (!run->relay.portal || run->relay.front.public_url)
        return 0;
    address_write_url(&url, &run->address);
    if (!run->address.is_loopback)
        log_warning("the portal is at %s; for people on other hosts, put TLS in front of it and "
                    "set publicUrl",
                    buffer_string(&url));
    jtree_put_bytes(run->relay.telemetry, "publicUrl", buffer_slice(&url));
    return (run->relay.front.public_url = buffer_take(&url)) ? 0 : -ENOMEM;
}

static int run_start_portal(Run *run) {
    AUTO_FREE char *state = run_storage_path(run, STORAGE_PORTAL, NULL),
                   *settings = path_join(run->workspace.path, PORTAL_SETTINGS), *program = NULL;

    if (!state || !settings || path_find_program("mcp-relay-portal", &program) < 0)
        return -ENOENT;
    if (mkdir(state, 0700) < 0 && errno != EEXIST)
        return log_errno(-errno, "cannot make %s", state);
    if (!run->arguments->state)
        log_warning("without --state, the portal's people and their credentials last only as long "
                    "as this run");

    int r = supervisor_add_daemon(
        run->supervisor, PORTAL_DAEMON,
        (char *[]){program, "--state", state, "--logins", state, "--runtime", run->workspace.path,
                   "--plan", settings, NULL},
        (char *[]){PORTAL_SOCKET, CONTROL_DIR "/" PORTAL_NAME SOCKET_SUFFIX, NULL});
    nginx_let_in(&run->workspace, PORTAL_SOCKET);
    run->has_portal = r == 0;
    return r;
}

static int run_update_additions(Run *run) {
    bool is_wanted = relay_lets_add(&run->relay);
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_BUFFER Buffer listen = {0};
    int r = 0;

    buffer_printf(&listen, "%s:%s", run->address.name, run->address.port);
    if (!is_wanted)
        supervisor_remove(run->supervisor, ADDITIONS_DAEMON);
    else if (!program || listen.failed)
        r = -ENOMEM;
    else if (!run->has_additions)
        r = supervisor_add_daemon_on_demand(
            run->supervisor, ADDITIONS_DAEMON,
            (char *[]){program, "additions", "--config", (char *)run->arguments->config, "--listen",
                       listen.data, NULL},
            (char *[]){PORTAL_DIR "/" ADDITIONS_NAME SOCKET_SUFFIX, NULL});
    run->has_additions = is_wanted && r == 0;
    return r;
}

static ReloadStep run_prepare_portal(Run *run, bool is_wanted) {
    AUTO_JTREE json_object *settings = is_wanted ? portal_settings_make(&run->relay) : NULL;
    AUTO_BUFFER Buffer text = {0};

    if (!is_wanted) {
        supervisor_remove(run->supervisor, PORTAL_DAEMON);
        run->has_portal = false;
        return RELOAD_DONE;
    }
    jtree_write(&text, settings);
    if (workspace_write(&run->workspace, PORTAL_SETTINGS, &text) < 0)
        return RELOAD_FAILED;
    return run->has_portal ? RELOAD_SEND : run_start_portal(run) < 0 ? RELOAD_FAILED : RELOAD_DONE;
}

static int run_add_web(Run *run) {
    char *dir = run->workspace.path;
    AUTO_FREE char *config = path_join(dir, FRONT_CONFIG), *pools = path_join(dir, LINK_DIR),
                   *keys = path_join(dir, KEYS_SOCKET),
                   *logins = run_storage_path(run, STORAGE_PORTAL, NULL);
    AUTO_FREE char *front = NULL, *status = NULL, *nginx = NULL;

    if (!config || !pools || !keys || !logins || run_choose_public_url(run) < 0 ||
        run_prepare_portal(run, reload_wants_portal(&run->relay)) == RELOAD_FAILED ||
        run_write_front_config(run) < 0 || run_add_keys_if_needed(run) < 0 ||
        run_update_additions(run) < 0 || run_add_hub(run) < 0 || run_add_telemetry(run) < 0 ||
        path_find_program("mcp-relay-fcgi", &front) < 0 ||
        path_find_program("mcp-relay-status", &status) < 0 || nginx_find(&nginx) < 0 ||
        supervisor_add_daemon(run->supervisor, "the front",
                              (char *[]){front, "--checked", "--config", config, "--pools", pools,
                                         "--tokens", run->tokens, "--keys", keys, "--logins",
                                         logins, NULL},
                              (char *[]){FRONT_SOCKET, PORTAL_DIR "/" FRONT_NAME SOCKET_SUFFIX,
                                         CONTROL_DIR "/" FRONT_NAME SOCKET_SUFFIX, NULL}) < 0 ||
        supervisor_add_daemon(run->supervisor, "the status program",
                              (char *[]){status, "--runtime", dir, NULL},
                              (char *[]){STATUS_SOCKET, NULL}) < 0 ||
        nginx_prepare(&run->workspace, &run->address, &run->metrics_address, run->proxies) < 0)
        return -EIO;

    /* -e is the log until the configuration is read. Errors still go to standard error. */
    return supervisor_add_nginx(
        run->supervisor, (char *[]){nginx, "-e", "/dev/null", "-p", dir, "-c", NGINX_CONFIG, NULL},
        fd_take(&run->address.fd), fd_take(&run->metrics_address.fd));
}

int run_add_daemons(Run *run) {
    int r = 0;

    for (size_t i = 0; r == 0 && i < run->relay.n_pools; i++)
        r = run_put_pool(run, &run->relay.pools[i], true);
    return r ?: run_add_web(run);
}

/* Rewrites the files that a daemon reads if it is restarted. */
static bool host_prepare(const ReloadHost *h) {
    Run *run = h->owner;

    return run_choose_public_url(run) == 0 && run_write_telemetry_settings(run) == 0 &&
           run_write_front_config(run) == 0 && run_add_keys_if_needed(run) == 0 &&
           run_update_additions(run) == 0;
}

static ReloadStep host_prepare_pool(const ReloadHost *h, const PoolConfig *pool) {
    Run *run = h->owner;
    bool is_new = !relay_config_find_pool(run->old, pool->name);

    return run_put_pool(run, pool, is_new) < 0 ? RELOAD_FAILED
           : is_new || !pool->path             ? RELOAD_DONE
                                               : RELOAD_SEND;
}

static bool host_sync_pools(const ReloadHost *h) {
    const Run *run = h->owner;

    for (size_t i = 0; i < run->old->n_pools; i++) {
        AUTO_BUFFER Buffer name = {0};

        buffer_printf(&name, "pool %s", run->old->pools[i].name);
        if (!relay_config_find_pool(h->relay, run->old->pools[i].name))
            supervisor_remove(run->supervisor, buffer_string(&name));
    }
    return true;
}

static ReloadStep host_prepare_telemetry(const ReloadHost *h, bool must_run) {
    const Run *run = h->owner;

    if (json_object_equal(run->old->telemetry, h->relay->telemetry))
        return RELOAD_DONE;
    if (supervisor_has_started(run->supervisor, TELEMETRY_DAEMON))
        return RELOAD_SEND;
    return !must_run || supervisor_start_now(run->supervisor, TELEMETRY_DAEMON) ? RELOAD_DONE
                                                                                : RELOAD_FAILED;
}

static ReloadStep host_prepare_portal(const ReloadHost *h, bool is_wanted) {
    return run_prepare_portal(h->owner, is_wanted);
}

static ReloadStep host_prepare_front(const ReloadHost *h) {
    return RELOAD_SEND;
}

bool run_update_daemons(Run *run, const RelayConfig *old) {
    static const ReloadHostOps ops = {host_prepare,        host_prepare_pool,
                                      host_sync_pools,     host_prepare_telemetry,
                                      host_prepare_portal, host_prepare_front};
    AUTO_FREE char *front_file = path_join(run->workspace.path, FRONT_CONFIG);

    run->old = old;
    bool ok = front_file && reload_apply(&(ReloadHost){&ops, run, &run->relay, run->workspace.path,
                                                       front_file, run->tokens});
    run->old = NULL;
    return ok;
}
