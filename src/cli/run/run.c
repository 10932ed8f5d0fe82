/* mcp-relay run: a private nginx, the front and the pools, in the foreground. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "cli/check/sandbox-host.h"
#include "cli/common/added-pools.h"
#include "cli/common/commands.h"
#include "cli/reload/plan.h"
#include "cli/run/banner.h"
#include "cli/run/run-private.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/control/control.h"

static struct {
    const char *metrics_listen;
    char **proxies;
} run_options;

static void run_clear(Run *run) {
    listener_free(&run->control);
    control_close_all();
    supervisor_free(&run->supervisor);
    workspace_close(&run->workspace);
    fd_close(&run->address.fd);
    fd_close(&run->metrics_address.fd);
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
    return !relay_config_has_entries(relay) && (relay->n_pools == 0 || relay->front_path == NULL);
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

    if (relay->report.n_errors == 0 && !run->command && names_no_server(relay) &&
        !relay_lets_add(relay)) {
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
    if (relay->report.n_errors == 0 && relay_config_count_servers(relay) == 0 &&
        !relay_lets_add(relay)) {
        log_error("%s: there is no server to serve: none is given, or each is disabled or skipped",
                  arguments->config);
        return -EINVAL;
    }
    return relay->report.n_errors > 0 ? -EINVAL : 0;
}

/*
 * The run's own token counts as authentication, so the configuration is loaded again with
 * `has_auth`. That is skipped for a command given without a file, which serves only the run's
 * owner.
 */
static void run_note_own_token(const Run *run, RelayConfig *relay) {
    PoolOptions options = run->options;

    if (run->command || run->address.is_loopback || relay->front.auth.mode != AUTH_LOOPBACK)
        return;
    options.has_auth = true;
    relay_config_clear(relay);
    relay->report = (Report){.hide_warnings = true, .hide_errors = true, .is_for_start = true};
    relay_config_load(relay, run->arguments->config, &options);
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
    reload_warn(&other, run->arguments->state);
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

    banner_print(&run->relay, &run->address, &run->metrics_address,
                 run_uses_own_token(run) ? run->own_token.text : NULL);
}

/* If our caller has left descriptor 0, 1 or 2 closed, nothing that we open may take its place. */
static void fill_standard_descriptors(void) {
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

static int command_run(const Arguments *arguments) {
    CLEANUP(run_clear)
    Run run = {.arguments = arguments,
               .address.fd = -1,
               .metrics_address.fd = -1,
               .proxies = run_options.proxies};

    fill_standard_descriptors();
    if (run_load(&run, arguments) < 0 || workspace_open(&run.workspace) < 0 ||
        supervisor_new(&run.workspace, &run.supervisor) < 0 ||
        address_listen("--listen", arguments->listen ?: "127.0.0.1:8000", &run.address) < 0 ||
        (run_options.metrics_listen &&
         address_listen("--metrics-listen", run_options.metrics_listen, &run.metrics_address) <
             0) ||
        run_prepare(&run) < 0)
        return EXIT_FAILURE;

    run_note_own_token(&run, &run.relay);
    /* Elsewhere the other servers may still be of use. A container would pass for healthy. */
    if (!sandbox_host_check(&run.relay) && getpid() == 1)
        return EXIT_FAILURE;
    reload_warn(&run.relay, arguments->state);
    if (run_add_daemons(&run) < 0)
        return EXIT_FAILURE;

    /* From here on, a log that nobody reads must not block us from restarting a daemon. */
    log_open("mcp-relay", true);
    log_make_nonblocking();
    return supervisor_run(run.supervisor, run_on_ready, &run);
}

static const char *check_run(const Arguments *a) {
    for (char **proxy = run_options.proxies; proxy && *proxy; proxy++)
        if (!**proxy || (*proxy)[strspn(*proxy, "0123456789abcdefABCDEF.:/")])
            return "give an IP address or a network, such as 10.0.0.0/8, after '--trust-proxy'";
    if (a->operands[0] && strstr(a->operands[0], ".json"))
        return "put --config before the name of a file";
    if (a->operands[0])
        return "put '--' before the command";
    return a->command && !*a->command ? "a command is missing after '--'" : NULL;
}

static const CommandOption run_option_table[] = {
    {"listen", OPTION_TEXT, NULL, "[HOST:]PORT",
     "where to listen (default: 127.0.0.1:8000); port 0 picks one"},
    {"config", OPTION_TEXT, NULL, "FILE_OR_DIR",
     "a pool file, or a directory like the installed one"},
    {"state", OPTION_TEXT, NULL, "DIR", "where to keep what should outlast this run"},
    {"metrics-listen", OPTION_TEXT, &run_options.metrics_listen, "[HOST:]PORT",
     "also serve /metrics there, to anyone who can connect"},
    {"trust-proxy", OPTION_LIST, &run_options.proxies, "ADDRESS[/BITS]",
     "take callers' addresses from its X-Forwarded-For; may be repeated"},
    {0},
};

const Command run_commands[] = {
    {"run", NULL, "[-- COMMAND ARGS...]", 0, 0, TAKES_COMMAND, run_option_table,
     .summary = "Serve in the foreground, behind a private nginx",
     .details = "It serves the servers of --config, or COMMAND with your environment, or else a\n"
                "demo server. It needs no root, has no TLS, and leaves no process behind.\n"
                "Beyond loopback it makes a token, unless there is an auth setting. Ctrl-C\n"
                "stops it in good order, and a second one at once.\n",
     .check = check_run, .run = command_run},
    {0},
};
