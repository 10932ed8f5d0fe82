/* mcp-relay run: a private nginx, the front and the pools, in the foreground. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/check/data-check.h"
#include "cli/check/network-check.h"
#include "cli/common/arguments.h"
#include "cli/common/new-token.h"
#include "cli/common/pool-paths.h"
#include "cli/common/portal-settings.h"
#include "cli/common/send-config.h"
#include "cli/run/banner.h"
#include "cli/run/nginx.h"
#include "cli/run/supervisor.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/telemetry.h"
#include "lib/control/control.h"
#include "lib/json/json-text.h"

#define FRONT_CONFIG "relay.json"
#define STATE_DIR "state"
#define PINS_PREFIX ".pins-"
#define KEYS_SOCKET "keys.sock"
#define PORTAL_SETTINGS "portal.json"
#define TELEMETRY_SETTINGS "telemetry.json"
#define PORTAL_DAEMON "the portal"
#define TELEMETRY_DAEMON "the telemetry program"

typedef struct Run {
    const Arguments *arguments;
    PoolOptions options;
    RelayConfig relay;
    char **command; /* the one server, if it is not from a file */
    Address address;
    Workspace workspace;
    Supervisor *supervisor;
    Listener *control;
    char *tokens; /* the file of 'mcp-relay token' */
    NewToken own_token;
    bool has_keys, has_portal;
} Run;

static void run_clear(Run *run) {
    listener_free(&run->control);
    control_close_all();
    supervisor_free(&run->supervisor);
    workspace_close(&run->workspace);
    fd_close(&run->address.fd);
    relay_config_clear(&run->relay);
    strv_clear(&run->command);
    free(run->tokens);
}

static int check_command(const char *command) {
    AUTO_FREE char *found = NULL;
    int r = path_find_command(command, getenv("PATH"), NULL, &found);

    if (r == -ENOENT && strchr(command, ' '))
        log_errno(r, "cannot run \"%s\" (give the command and its arguments without quotes)",
                  command);
    else if (r < 0)
        log_errno(r, "cannot run \"%s\" (PATH=%s)", command, getenv("PATH") ?: PATH_DEFAULT);
    return r;
}

static bool names_no_server(const RelayConfig *relay) {
    for (size_t i = 0; i < relay->n_pools; i++)
        if (relay->pools[i].n_entries > 0)
            return false;
    return relay->n_pools == 0 || relay->front_path == NULL;
}

static int run_load(Run *run, const Arguments *arguments) {
    PoolOptions options = {.missing = MISSING_IS_WARNING, .name = "default"};
    AUTO_FREE char *demo = NULL;
    RelayConfig *relay = &run->relay;

    if (arguments->command && (check_command(arguments->command[0]) < 0 ||
                               strv_extend(&run->command, arguments->command) < 0))
        return -EINVAL;
    relay->report.is_for_start = true;
    options.command = run->command;
    relay_config_load(relay, arguments->config, &options);

    if (relay->report.n_errors == 0 && !run->command && names_no_server(relay)) {
        if (path_find_program("mcp-relay-demo", &demo) < 0 ||
            strv_push(&run->command, slice_of(demo)) < 0)
            return -ENOENT;
        relay_config_clear(relay);
        relay->report.hide_warnings = true;
        options.command = run->command;
        options.name = "demo";
        relay_config_load(relay, arguments->config, &options);
    }

    run->options = options;
    if (relay->report.n_errors == 0 && relay_config_count_servers(relay) == 0) {
        log_error("%s: there is no server to serve: none is given, or each is disabled or skipped",
                  arguments->config);
        return -EINVAL;
    }
    return relay->report.n_errors > 0 ? -EINVAL : 0;
}

/* No pool's name has a dot, so nothing there can be a pool's. */
static char *run_state_path(const Run *run, const char *name) {
    AUTO_FREE char *own = path_join(run->workspace.path, STATE_DIR);

    return own ? path_join(run->arguments->state ?: own, name) : NULL;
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

/* For one that runs already, it changes only how it would be started again. */
static int run_put_pool(Run *run, const PoolConfig *pool, bool is_new) {
    static const char *const dirs[] = {LINK_DIR, OBSERVE_DIR, PORTAL_DIR, CONTROL_DIR};
    AUTO_STRV char **argv = NULL, **sockets = NULL;
    AUTO_BUFFER Buffer name = {0}, pins = {0};
    AUTO_FREE char *program = NULL, *state = run_state_path(run, pool->name),
                   *all_pins = run_state_path(run, PINS_PREFIX),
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
    buffer_printf(&pins, "%s%s", all_pins ?: "", pool->name);
    warn_of_what_does_not_last(run, pool);
    if (!ok || name.failed || !state || !all_pins || !records || pins.failed ||
        strv_extend(&argv, (char *[]){program, "--checked", "--name", pool->name, "--state", state,
                                      "--pins", pins.data, "--telemetry", records, NULL}) < 0 ||
        pool_paths_add(&argv, &run->relay, pool, &run->workspace, run->arguments->state) < 0 ||
        (run->relay.n_pools > 1 && strv_push(&argv, SLICE("--others")) < 0) ||
        (run->relay.has_auth && strv_push(&argv, SLICE("--login")) < 0) ||
        (pool->path && strv_extend(&argv, (char *[]){"--config", pool->path, NULL}) < 0) ||
        strv_push(&argv, SLICE("--")) < 0 || strv_extend(&argv, run->command) < 0)
        return log_errno(-ENOMEM, "cannot start pool %s", pool->name);
    return is_new ? supervisor_add_daemon(run->supervisor, name.data, argv, sockets)
                  : supervisor_set_argv(run->supervisor, name.data, argv);
}

/* An address that others can reach asks for a login, even if the settings do not. */
static bool run_uses_own_token(const Run *run) {
    return !run->address.is_loopback && run->relay.front.auth.mode == AUTH_LOOPBACK;
}

/* That token is a login too. A command that is given with no file is for the run's owner alone. */
static void run_note_own_token(const Run *run, RelayConfig *relay) {
    PoolOptions options = run->options;

    if (run->command || run->address.is_loopback || relay->front.auth.mode != AUTH_LOOPBACK)
        return;
    options.has_auth = true;
    relay_config_clear(relay);
    relay->report = (Report){.hide_warnings = true, .hide_errors = true, .is_for_start = true};
    relay_config_load(relay, run->arguments->config, &options);
}

/* The front never reads a pool file, so it gets its settings in a file of their own. */
static int run_write_front_config(const Run *run) {
    Slice given = run->relay.front_json.data ? run->relay.front_json : SLICE("{}");
    AUTO_BUFFER Buffer settings = {0};
    DigestText hash;

    buffer_append_char(&settings, '{');
    if (run_uses_own_token(run))
        /* A page that has come by a false name has no token, so any name will do. */
        buffer_printf(&settings,
                      "\"auth\":{\"tokens\":{\"owner\":\"" TOKEN_HASH_PREFIX "%s\"}}%s%s",
                      digest_format(&run->own_token.digest, &hash).data,
                      jtext_find(given, "hosts").data ? "" : ",\"hosts\":[\"*\"]",
                      jtext_is_empty(given) ? "" : ",");
    if (run->relay.portal && !jtext_find(given, "publicUrl").data)
        buffer_printf(&settings, "\"publicUrl\":\"%s\",", run->relay.front.public_url);
    buffer_append(&settings, slice_skip(given, 1));
    return workspace_write(&run->workspace, FRONT_CONFIG, &settings);
}

static int run_add_keys_if_needed(Run *run) {
    const char *state = run->arguments->state;
    /* No pool's name has a dot. */
    AUTO_FREE char *cache = path_join(state ?: run->workspace.path, ".keys"), *program = NULL;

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
    AUTO_FREE char *state = run_state_path(run, HUB_NAME),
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
    AUTO_FREE char *state = run_state_path(run, TELEMETRY_NAME),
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

/* A portal needs a URL, so the run's own address stands in for publicUrl. */
static int run_choose_public_url(Run *run) {
    AUTO_BUFFER Buffer url = {0};

    if (!run->relay.portal || run->relay.front.public_url)
        return 0;
    address_write_url(&url, &run->address);
    if (!run->address.is_loopback)
        log_warning("the portal is at %s; for people on other hosts, put TLS in front of it and "
                    "set publicUrl",
                    buffer_string(&url));
    return (run->relay.front.public_url = buffer_take(&url)) ? 0 : -ENOMEM;
}

static int run_start_portal(Run *run) {
    AUTO_FREE char *state = run_state_path(run, PORTAL_NAME),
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

static int run_update_portal(Run *run) {
    AUTO_JTREE json_object *settings = run->relay.portal ? portal_settings_make(&run->relay) : NULL;
    AUTO_BUFFER Buffer text = {0};

    if (!run->relay.portal) {
        supervisor_remove(run->supervisor, PORTAL_DAEMON);
        run->has_portal = false;
        return 0;
    }
    jtree_write(&text, settings);
    if (workspace_write(&run->workspace, PORTAL_SETTINGS, &text) < 0)
        return -EIO;
    return !run->has_portal                                         ? run_start_portal(run)
           : send_portal_settings(&run->relay, run->workspace.path) ? 0
                                                                    : -EIO;
}

static int run_add_web(Run *run) {
    char *dir = run->workspace.path;
    AUTO_FREE char *config = path_join(dir, FRONT_CONFIG), *pools = path_join(dir, LINK_DIR),
                   *keys = path_join(dir, KEYS_SOCKET), *logins = run_state_path(run, PORTAL_NAME);
    AUTO_FREE char *front = NULL, *status = NULL, *nginx = NULL;

    if (!config || !pools || !keys || !logins || run_choose_public_url(run) < 0 ||
        run_update_portal(run) < 0 || run_write_front_config(run) < 0 ||
        run_add_keys_if_needed(run) < 0 || run_add_hub(run) < 0 || run_add_telemetry(run) < 0 ||
        path_find_program("mcp-relay-fcgi", &front) < 0 ||
        path_find_program("mcp-relay-status", &status) < 0 || nginx_find(&nginx) < 0 ||
        supervisor_add_daemon(
            run->supervisor, "the front",
            (char *[]){front, "--checked", "--config", config, "--pools", pools, "--tokens",
                       run->tokens, "--keys", keys, "--logins", logins, NULL},
            (char *[]){FRONT_SOCKET, CONTROL_DIR "/" FRONT_NAME SOCKET_SUFFIX, NULL}) < 0 ||
        supervisor_add_daemon(run->supervisor, "the status program",
                              (char *[]){status, "--runtime", dir, NULL},
                              (char *[]){STATUS_SOCKET, NULL}) < 0 ||
        nginx_prepare(&run->workspace, &run->address) < 0)
        return -EIO;

    /* -e is the log until the configuration is read. Errors still go to standard error. */
    return supervisor_add_nginx(
        run->supervisor, (char *[]){nginx, "-e", "/dev/null", "-p", dir, "-c", NGINX_CONFIG, NULL},
        fd_take(&run->address.fd));
}

static bool run_update_daemons(Run *run, const RelayConfig *old) {
    const char *dir = run->workspace.path;
    AUTO_FREE char *front_config = path_join(dir, FRONT_CONFIG);
    bool ok = true;

    for (const PoolConfig *pool = old->pools; pool < old->pools + old->n_pools; pool++) {
        AUTO_BUFFER Buffer name = {0};

        buffer_printf(&name, "pool %s", pool->name);
        if (!relay_config_find_pool(&run->relay, pool->name))
            supervisor_remove(run->supervisor, buffer_string(&name));
    }
    for (const PoolConfig *pool = run->relay.pools; pool < run->relay.pools + run->relay.n_pools;
         pool++) {
        bool is_new = !relay_config_find_pool(old, pool->name);

        ok &= run_put_pool(run, pool, is_new) == 0 &&
              (is_new || !pool->path ||
               send_pool_config(&(PoolReload){dir, pool->name, pool->path, true,
                                              run->relay.n_pools > 1, run->relay.has_auth}));
    }
    if (!json_object_equal(old->telemetry, run->relay.telemetry))
        ok &= run_write_telemetry_settings(run) == 0 &&
              (supervisor_has_started(run->supervisor, TELEMETRY_DAEMON)
                   ? send_telemetry_settings(dir, run->relay.telemetry)
                   : !relay_config_shares_database(&run->relay) ||
                         supervisor_start_now(run->supervisor, TELEMETRY_DAEMON));
    return front_config && run_choose_public_url(run) == 0 && run_update_portal(run) == 0 &&
           run_write_front_config(run) == 0 && run_add_keys_if_needed(run) == 0 &&
           send_tokens(dir, run->tokens) && send_front_config(dir, front_config, true) && ok;
}

static const char *run_reload(void *userdata, json_object *request, json_object *reply,
                              ControlCall *call) {
    Run *run = userdata;
    CLEANUP(relay_config_clear) RelayConfig other = {0};

    if (!supervisor_is_running(run->supervisor))
        return "it is starting or stopping";
    if (!run->arguments->config)
        return jtree_get_bool(request, "onlyCheck")
                   ? NULL
                   : "it was started without --config, so there is nothing to reload";
    relay_config_load(&other, run->arguments->config, &run->options);
    if (other.report.n_errors > 0)
        return RELOAD_REFUSED;
    if (jtree_get_bool(request, "onlyCheck"))
        return NULL;

    run_note_own_token(run, &other);
    other.report.hide_warnings = false;
    data_check(&other, run->arguments->state);
    network_check(&other);
    RelayConfig old = run->relay;
    run->relay = other;
    other = old;
    return run_update_daemons(run, &other) ? NULL : "not all of the configuration is in effect";
}

static const char *run_describe(void *userdata, json_object *request, json_object *reply,
                                ControlCall *call) {
    const Run *run = userdata;
    AUTO_FREE char *state = run->arguments->state ? realpath(run->arguments->state, NULL) : NULL;
    AUTO_BUFFER Buffer listen = {0};

    buffer_printf(&listen, "%s:%s", run->address.name, run->address.port);
    jtree_put_bytes(reply, "listen", buffer_slice(&listen));
    jtree_put_bytes(reply, "state", slice_of(state));
    AUTO_FREE char *config = run->arguments->config ? realpath(run->arguments->config, NULL) : NULL;
    jtree_put_bytes(reply, "config", slice_of(config));
    jtree_put_bytes(reply, "tokens", slice_of(run->tokens));
    jtree_put_bytes(reply, "database", jtree_get_bytes(run->relay.portal, "database"));
    return NULL;
}

static void run_on_accepted(int fd, SocketRole role, void *run) {
    static const ControlCommand commands[] = {{"describe", FOR_ADMINISTRATOR, run_describe},
                                              {"reload", FOR_ADMINISTRATOR, run_reload},
                                              {0}};

    control_accept(fd, role, commands, run);
}

static int run_prepare(Run *run) {
    const Workspace *w = &run->workspace;
    const char *state = run->arguments->state;
    int fd;

    if (state && mkdir(state, 0700) < 0 && errno != EEXIST)
        return log_errno(-errno, "cannot make %s", state);
    const char *beside = run->arguments->config ?: state;
    if (!(run->tokens = tokens_path_for(beside ?: w->path)) ||
        token_generate(&run->own_token) < 0 || workspace_make_dir(w, LINK_DIR) < 0 ||
        workspace_make_dir(w, OBSERVE_DIR) < 0 || workspace_make_dir(w, PORTAL_DIR) < 0 ||
        workspace_make_dir(w, CONTROL_DIR) < 0 || workspace_make_dir(w, STATE_DIR) < 0 ||
        (fd = workspace_bind(w, CONTROL_DIR "/" RUN_NAME SOCKET_SUFFIX, SOCK_STREAM)) < 0)
        return -EIO;
    return listener_new_on(fd, run_on_accepted, run, &run->control);
}

static void run_on_ready(void *userdata) {
    const Run *run = userdata;

    banner_print(&run->relay, &run->address, run_uses_own_token(run) ? run->own_token.text : NULL);
}

/* Whatever we open must not end up as a standard descriptor that our caller left closed. */
static void fill_standard_descriptors(void) {
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

int command_run(const Arguments *arguments) {
    CLEANUP(run_clear) Run run = {.arguments = arguments, .address.fd = -1};

    fill_standard_descriptors();
    if (run_load(&run, arguments) < 0 || workspace_open(&run.workspace) < 0 ||
        supervisor_new(&run.workspace, &run.supervisor) < 0 ||
        address_listen(arguments->listen ?: "127.0.0.1:8000", &run.address) < 0 ||
        run_prepare(&run) < 0)
        return EXIT_FAILURE;

    run_note_own_token(&run, &run.relay);
    run.relay.report.hide_warnings = false;
    data_check(&run.relay, arguments->state);
    network_check(&run.relay);
    for (size_t i = 0; i < run.relay.n_pools; i++)
        if (run_put_pool(&run, &run.relay.pools[i], true) < 0)
            return EXIT_FAILURE;
    if (run_add_web(&run) < 0)
        return EXIT_FAILURE;

    /* From here on, a log that nobody reads must not keep us from restarting a daemon. */
    log_open("mcp-relay", true);
    log_make_nonblocking();
    return supervisor_run(run.supervisor, run_on_ready, &run);
}
