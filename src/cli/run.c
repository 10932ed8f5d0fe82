/* mcp-relay run: a private nginx, the front and the pools, in the foreground. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/strv.h"
#include "cli/banner.h"
#include "cli/commands.h"
#include "cli/data-check.h"
#include "cli/handover.h"
#include "cli/network-check.h"
#include "cli/nginx.h"
#include "cli/pool-places.h"
#include "cli/portal-plan.h"
#include "cli/supervisor.h"
#include "cli/token.h"
#include "control/control.h"
#include "protocol/json/json-text.h"
#include "protocol/link/call-record.h"

#define FRONT_CONFIG "relay.json"
#define STATE_FOLDER "state"
#define PINS_PREFIX ".pins-"
#define KEYS_SOCKET "keys.sock"
#define PORTAL_PLAN "portal.json"
#define TELEMETRY_PLAN "telemetry.json"
#define PORTAL_DAEMON "the portal"
#define TELEMETRY_DAEMON "the telemetry program"

typedef struct Run {
    const Arguments *arguments;
    PoolOptions options;
    Setup setup;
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
    setup_clear(&run->setup);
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

static bool names_no_server(const Setup *setup) {
    for (size_t i = 0; i < setup->n_pools; i++)
        if (setup->pools[i].n_entries > 0)
            return false;
    return setup->n_pools == 0 || setup->front_path == NULL;
}

static int run_load(Run *run, const Arguments *arguments) {
    PoolOptions options = {.missing = MISSING_IS_WARNING, .name = "default"};
    AUTO_FREE char *demo = NULL;
    Setup *setup = &run->setup;

    if (arguments->command && (check_command(arguments->command[0]) < 0 ||
                               strv_extend(&run->command, arguments->command) < 0))
        return -EINVAL;
    setup->report.is_for_start = true;
    options.command = run->command;
    setup_load(setup, arguments->config, &options);

    if (setup->report.n_errors == 0 && !run->command && names_no_server(setup)) {
        if (path_find_program("mcp-relay-demo", &demo) < 0 ||
            strv_push(&run->command, slice_of(demo)) < 0)
            return -ENOENT;
        setup_clear(setup);
        setup->report.hide_warnings = true;
        options.command = run->command;
        options.name = "demo";
        setup_load(setup, arguments->config, &options);
    }

    run->options = options;
    if (setup->report.n_errors == 0 && setup_count_servers(setup) == 0) {
        log_error("%s: there is no server to serve: none is given, or each is disabled or skipped",
                  arguments->config);
        return -EINVAL;
    }
    return setup->report.n_errors > 0 ? -EINVAL : 0;
}

/* No pool's name has a dot, so nothing there can be a pool's. */
static char *run_state_path(const Run *run, const char *name) {
    AUTO_FREE char *own = path_join(run->workspace.path, STATE_FOLDER);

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
    static const char *const folders[] = {LINK_FOLDER, OBSERVE_FOLDER, PORTAL_FOLDER,
                                          CONTROL_FOLDER};
    AUTO_STRV char **argv = NULL, **sockets = NULL;
    AUTO_BUFFER Buffer name = {0}, pins = {0};
    AUTO_FREE char *program = NULL, *state = run_state_path(run, pool->name),
                   *all_pins = run_state_path(run, PINS_PREFIX),
                   *records = path_join(run->workspace.path, TELEMETRY_FOLDER);
    bool ok = true;

    if (path_find_program("mcp-relay-pool", &program) < 0)
        return -ENOENT;

    for (size_t i = 0; i < ELEMENTSOF(folders); i++) {
        AUTO_BUFFER Buffer socket = {0};

        buffer_printf(&socket, "%s/%s" SOCKET_SUFFIX, folders[i], pool->name);
        ok &= !socket.failed && strv_push(&sockets, buffer_slice(&socket)) == 0;
    }
    buffer_printf(&name, "pool %s", pool->name);
    buffer_printf(&pins, "%s%s", all_pins ?: "", pool->name);
    warn_of_what_does_not_last(run, pool);
    if (!ok || name.failed || !state || !all_pins || !records || pins.failed ||
        strv_extend(&argv, (char *[]){program, "--checked", "--name", pool->name, "--state", state,
                                      "--pins", pins.data, "--telemetry", records, NULL}) < 0 ||
        pool_places_add(&argv, &run->setup, pool, &run->workspace, run->arguments->state) < 0 ||
        (run->setup.n_pools > 1 && strv_push(&argv, SLICE("--others")) < 0) ||
        (run->setup.has_login && strv_push(&argv, SLICE("--login")) < 0) ||
        (pool->path && strv_extend(&argv, (char *[]){"--config", pool->path, NULL}) < 0) ||
        strv_push(&argv, SLICE("--")) < 0 || strv_extend(&argv, run->command) < 0)
        return log_errno(-ENOMEM, "cannot start pool %s", pool->name);
    return is_new ? supervisor_add_daemon(run->supervisor, name.data, argv, sockets)
                  : supervisor_set_argv(run->supervisor, name.data, argv);
}

/* An address that others can reach asks for a login, even if the settings do not. */
static bool run_uses_own_token(const Run *run) {
    return !run->address.is_loopback && run->setup.front.auth.mode == AUTH_LOOPBACK;
}

/* That token is a login too. A command that is given with no file is for the run's owner alone. */
static void run_note_own_token(const Run *run, Setup *setup) {
    PoolOptions options = run->options;

    if (run->command || run->address.is_loopback || setup->front.auth.mode != AUTH_LOOPBACK)
        return;
    options.has_login = true;
    setup_clear(setup);
    setup->report = (Report){.hide_warnings = true, .hide_errors = true, .is_for_start = true};
    setup_load(setup, run->arguments->config, &options);
}

/* The front never reads a pool file, so it gets its settings in a file of their own. */
static int run_write_front_config(const Run *run) {
    Slice given = run->setup.front_json.data ? run->setup.front_json : SLICE("{}");
    AUTO_BUFFER Buffer settings = {0};
    DigestText hash;

    buffer_append_char(&settings, '{');
    if (run_uses_own_token(run))
        /* A page that has come by a false name has no token, so any name will do. */
        buffer_printf(&settings,
                      "\"auth\":{\"tokens\":{\"owner\":\"" TOKEN_HASH_PREFIX "%s\"}}%s%s",
                      digest_format(&run->own_token.digest, &hash).data,
                      json_find(given, "hosts").data ? "" : ",\"hosts\":[\"*\"]",
                      json_is_empty(given) ? "" : ",");
    if (run->setup.portal && !json_find(given, "publicUrl").data)
        buffer_printf(&settings, "\"publicUrl\":\"%s\",", run->setup.front.public_url);
    buffer_append(&settings, slice_skip(given, 1));
    return workspace_write(&run->workspace, FRONT_CONFIG, &settings);
}

static int run_add_keys_if_needed(Run *run) {
    const char *state = run->arguments->state;
    /* No pool's name has a dot. */
    AUTO_FREE char *cache = path_join(state ?: run->workspace.path, ".keys"), *program = NULL;

    if (run->has_keys || !run->setup.front.auth.oauth.issuer)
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
                   *pools = path_join(run->workspace.path, LINK_FOLDER),
                   *records = path_join(run->workspace.path, TELEMETRY_FOLDER), *program = NULL;

    if (!state || !pools || !records || path_find_program("mcp-relay-hub", &program) < 0)
        return -ENOENT;
    return supervisor_add_daemon_on_demand(
        run->supervisor, "the hub",
        (char *[]){program, "--pools", pools, "--state", state, "--telemetry", records, NULL},
        (char *[]){LINK_FOLDER "/" HUB_NAME SOCKET_SUFFIX, PORTAL_FOLDER "/" HUB_NAME SOCKET_SUFFIX,
                   CONTROL_FOLDER "/" HUB_NAME SOCKET_SUFFIX, NULL});
}

static int run_write_telemetry_plan(const Run *run) {
    AUTO_BUFFER Buffer text = {0};

    json_write(&text, run->setup.telemetry);
    return workspace_write(&run->workspace, TELEMETRY_PLAN, &text);
}

static int run_add_telemetry(Run *run) {
    AUTO_FREE char *state = run_state_path(run, TELEMETRY_NAME),
                   *plan = path_join(run->workspace.path, TELEMETRY_PLAN), *program = NULL;

    if (!state || !plan || path_find_program("mcp-relay-telemetry", &program) < 0 ||
        workspace_make_folder(&run->workspace, TELEMETRY_FOLDER) < 0 ||
        run_write_telemetry_plan(run) < 0)
        return -ENOENT;
    return supervisor_add_sink(run->supervisor, TELEMETRY_DAEMON,
                               (char *[]){program, "--state", state, "--plan", plan, NULL},
                               (char *[]){TELEMETRY_FOLDER "/" RECORDS_SOCKET,
                                          OBSERVE_FOLDER "/" TELEMETRY_NAME SOCKET_SUFFIX,
                                          PORTAL_FOLDER "/" TELEMETRY_NAME SOCKET_SUFFIX,
                                          CONTROL_FOLDER "/" TELEMETRY_NAME SOCKET_SUFFIX, NULL});
}

/* A portal needs a URL, so the run's own address stands in for publicUrl. */
static int run_choose_public_url(Run *run) {
    AUTO_BUFFER Buffer url = {0};

    if (!run->setup.portal || run->setup.front.public_url)
        return 0;
    address_write_url(&url, &run->address);
    if (!run->address.is_loopback)
        log_warning("the portal is at %s; for people on other hosts, put TLS in front of it and "
                    "set publicUrl",
                    buffer_string(&url));
    return (run->setup.front.public_url = buffer_take(&url)) ? 0 : -ENOMEM;
}

static int run_start_portal(Run *run) {
    AUTO_FREE char *state = run_state_path(run, PORTAL_NAME),
                   *plan = path_join(run->workspace.path, PORTAL_PLAN), *program = NULL;

    if (!state || !plan || path_find_program("mcp-relay-portal", &program) < 0)
        return -ENOENT;
    if (mkdir(state, 0700) < 0 && errno != EEXIST)
        return log_errno(-errno, "cannot make %s", state);
    if (!run->arguments->state)
        log_warning("without --state, the portal's people and their credentials last only as long "
                    "as this run");

    int r = supervisor_add_daemon(
        run->supervisor, PORTAL_DAEMON,
        (char *[]){program, "--state", state, "--logins", state, "--runtime", run->workspace.path,
                   "--plan", plan, NULL},
        (char *[]){PORTAL_SOCKET, CONTROL_FOLDER "/" PORTAL_NAME SOCKET_SUFFIX, NULL});
    nginx_let_in(&run->workspace, PORTAL_SOCKET);
    run->has_portal = r == 0;
    return r;
}

static int run_update_portal(Run *run) {
    AUTO_JSON json_object *plan = run->setup.portal ? portal_plan_make(&run->setup) : NULL;
    AUTO_BUFFER Buffer text = {0};

    if (!run->setup.portal) {
        supervisor_remove(run->supervisor, PORTAL_DAEMON);
        run->has_portal = false;
        return 0;
    }
    json_write(&text, plan);
    if (workspace_write(&run->workspace, PORTAL_PLAN, &text) < 0)
        return -EIO;
    return !run->has_portal                                          ? run_start_portal(run)
           : portal_plan_hand_over(&run->setup, run->workspace.path) ? 0
                                                                     : -EIO;
}

static int run_add_web(Run *run) {
    char *folder = run->workspace.path;
    AUTO_FREE char *config = path_join(folder, FRONT_CONFIG),
                   *pools = path_join(folder, LINK_FOLDER), *keys = path_join(folder, KEYS_SOCKET),
                   *logins = run_state_path(run, PORTAL_NAME);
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
            (char *[]){FRONT_SOCKET, CONTROL_FOLDER "/" FRONT_NAME SOCKET_SUFFIX, NULL}) < 0 ||
        supervisor_add_daemon(run->supervisor, "the status program",
                              (char *[]){status, "--runtime", folder, NULL},
                              (char *[]){STATUS_SOCKET, NULL}) < 0 ||
        nginx_prepare(&run->workspace, &run->address) < 0)
        return -EIO;

    /* -e is the log until the configuration is read. Errors still go to standard error. */
    return supervisor_add_nginx(
        run->supervisor,
        (char *[]){nginx, "-e", "/dev/null", "-p", folder, "-c", NGINX_CONFIG, NULL},
        fd_take(&run->address.fd));
}

static bool run_update_daemons(Run *run, const Setup *old) {
    const char *folder = run->workspace.path;
    AUTO_FREE char *front_config = path_join(folder, FRONT_CONFIG);
    bool ok = true;

    for (const PoolConfig *pool = old->pools; pool < old->pools + old->n_pools; pool++) {
        AUTO_BUFFER Buffer name = {0};

        buffer_printf(&name, "pool %s", pool->name);
        if (!setup_find_pool(&run->setup, pool->name))
            supervisor_remove(run->supervisor, buffer_string(&name));
    }
    for (const PoolConfig *pool = run->setup.pools; pool < run->setup.pools + run->setup.n_pools;
         pool++) {
        bool is_new = !setup_find_pool(old, pool->name);

        ok &= run_put_pool(run, pool, is_new) == 0 &&
              (is_new || !pool->path ||
               handover_to_pool(&(PoolHandover){folder, pool->name, pool->path, true,
                                                run->setup.n_pools > 1, run->setup.has_login}));
    }
    if (!json_object_equal(old->telemetry, run->setup.telemetry))
        ok &= run_write_telemetry_plan(run) == 0 &&
              (supervisor_has_started(run->supervisor, TELEMETRY_DAEMON)
                   ? handover_to_telemetry(folder, run->setup.telemetry)
                   : !setup_shares_database(&run->setup) ||
                         supervisor_start_now(run->supervisor, TELEMETRY_DAEMON));
    return front_config && run_choose_public_url(run) == 0 && run_update_portal(run) == 0 &&
           run_write_front_config(run) == 0 && run_add_keys_if_needed(run) == 0 &&
           handover_tokens(folder, run->tokens) && handover_to_front(folder, front_config, true) &&
           ok;
}

static const char *run_reload(void *userdata, json_object *request, json_object *reply,
                              ControlCall *call) {
    Run *run = userdata;
    CLEANUP(setup_clear) Setup other = {0};

    if (!supervisor_is_running(run->supervisor))
        return "it is starting or stopping";
    if (!run->arguments->config)
        return json_get_bool(request, "onlyCheck")
                   ? NULL
                   : "it was started without --config, so there is nothing to reload";
    setup_load(&other, run->arguments->config, &run->options);
    if (other.report.n_errors > 0)
        return RELOAD_REFUSED;
    if (json_get_bool(request, "onlyCheck"))
        return NULL;

    run_note_own_token(run, &other);
    other.report.hide_warnings = false;
    data_check(&other, run->arguments->state);
    network_check(&other);
    Setup old = run->setup;
    run->setup = other;
    other = old;
    return run_update_daemons(run, &other) ? NULL : "not all of the configuration is in effect";
}

static const char *run_describe(void *userdata, json_object *request, json_object *reply,
                                ControlCall *call) {
    const Run *run = userdata;
    AUTO_FREE char *state = run->arguments->state ? realpath(run->arguments->state, NULL) : NULL;
    AUTO_BUFFER Buffer listen = {0};

    buffer_printf(&listen, "%s:%s", run->address.name, run->address.port);
    json_put_bytes(reply, "listen", buffer_slice(&listen));
    json_put_bytes(reply, "state", slice_of(state));
    AUTO_FREE char *config = run->arguments->config ? realpath(run->arguments->config, NULL) : NULL;
    json_put_bytes(reply, "config", slice_of(config));
    json_put_bytes(reply, "tokens", slice_of(run->tokens));
    json_put_bytes(reply, "database", json_get_bytes(run->setup.portal, "database"));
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
        token_generate(&run->own_token) < 0 || workspace_make_folder(w, LINK_FOLDER) < 0 ||
        workspace_make_folder(w, OBSERVE_FOLDER) < 0 ||
        workspace_make_folder(w, PORTAL_FOLDER) < 0 ||
        workspace_make_folder(w, CONTROL_FOLDER) < 0 ||
        workspace_make_folder(w, STATE_FOLDER) < 0 ||
        (fd = workspace_bind(w, CONTROL_FOLDER "/" RUN_NAME SOCKET_SUFFIX, SOCK_STREAM)) < 0)
        return -EIO;
    return listener_new_on(fd, run_on_accepted, run, &run->control);
}

static void run_on_ready(void *userdata) {
    const Run *run = userdata;

    banner_print(&run->setup, &run->address, run_uses_own_token(run) ? run->own_token.text : NULL);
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

    run_note_own_token(&run, &run.setup);
    run.setup.report.hide_warnings = false;
    data_check(&run.setup, arguments->state);
    network_check(&run.setup);
    for (size_t i = 0; i < run.setup.n_pools; i++)
        if (run_put_pool(&run, &run.setup.pools[i], true) < 0)
            return EXIT_FAILURE;
    if (run_add_web(&run) < 0)
        return EXIT_FAILURE;

    /* From here on, a log that nobody reads must not keep us from restarting a daemon. */
    log_open("mcp-relay", true);
    log_make_nonblocking();
    return supervisor_run(run.supervisor, run_on_ready, &run);
}
