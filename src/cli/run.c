/* mcp-relay run: a private nginx, the front and the pools, in the foreground. */
#include <errno.h>
#include <fcntl.h>

#include "base/path.h"
#include "base/strv.h"
#include "cli/banner.h"
#include "cli/commands.h"
#include "cli/nginx.h"
#include "cli/supervisor.h"

#define POOL_FOLDER "pools"
#define FRONT_CONFIG "relay.json"

typedef struct Run {
    Setup setup;
    char **command; /* the one server, if it is not from a file */
    Address address;
    Workspace workspace;
    Supervisor *supervisor;
} Run;

static void run_clear(Run *run) {
    supervisor_free(&run->supervisor);
    workspace_close(&run->workspace);
    fd_close(&run->address.fd);
    setup_clear(&run->setup);
    strv_clear(&run->command);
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
    PoolOptions options = {.missing = MISSING_IS_WARNING, .command_name = "default"};
    AUTO_FREE char *demo = NULL;
    Setup *setup = &run->setup;

    if (arguments->command && (check_command(arguments->command[0]) < 0 ||
                               strv_extend(&run->command, arguments->command) < 0))
        return -EINVAL;
    options.command = run->command;
    setup_load(setup, arguments->config, &options);

    if (setup->report.n_errors == 0 && !run->command && names_no_server(setup)) {
        if (path_find_program("mcp-relay-demo", &demo) < 0 ||
            strv_push(&run->command, slice_of(demo)) < 0)
            return -ENOENT;
        setup_clear(setup);
        setup->report.hide_warnings = true;
        options.command = run->command;
        options.command_name = "demo";
        setup_load(setup, arguments->config, &options);
    }

    if (setup->report.n_errors == 0 && setup_count_servers(setup) == 0) {
        log_error("%s: there is no server to serve: none is given, or each is disabled or skipped",
                  arguments->config);
        return -EINVAL;
    }
    return setup->report.n_errors > 0 ? -EINVAL : 0;
}

static int run_add_pool(Run *run, const PoolConfig *pool) {
    AUTO_BUFFER Buffer name = {0}, socket = {0};
    AUTO_FREE char *program = NULL;
    AUTO_STRV char **argv = NULL;

    if (path_find_program("mcp-relay-pool", &program) < 0)
        return -ENOENT;

    buffer_printf(&name, "pool %s", pool->name);
    buffer_printf(&socket, POOL_FOLDER "/%s.sock", pool->name);
    if (name.failed || socket.failed ||
        strv_extend(&argv, (char *[]){program, "--checked", "--name", pool->name, NULL}) < 0 ||
        (pool->path && strv_extend(&argv, (char *[]){"--config", pool->path, NULL}) < 0) ||
        strv_push(&argv, SLICE("--")) < 0 || strv_extend(&argv, run->command) < 0)
        return log_errno(-ENOMEM, "cannot start pool %s", pool->name);
    return supervisor_add(run->supervisor, ROLE_DAEMON, name.data, argv,
                          workspace_bind(&run->workspace, socket.data, SOCK_STREAM));
}

/* The front never reads a pool file, so it gets its settings in a file of their own. */
static int run_add_front(Run *run) {
    const Workspace *w = &run->workspace;
    AUTO_FREE char *config = path_join(w->path, FRONT_CONFIG);
    AUTO_FREE char *pools = path_join(w->path, POOL_FOLDER);
    AUTO_FREE char *program = NULL;
    AUTO_BUFFER Buffer settings = {0};

    buffer_append(&settings, run->setup.front_json.data ? run->setup.front_json : SLICE("{}"));
    settings.failed |= !config || !pools;
    if (workspace_write(w, FRONT_CONFIG, &settings) < 0 ||
        path_find_program("mcp-relay-fcgi", &program) < 0)
        return -EIO;
    /* -e is the log until the configuration is read. Errors still go to standard error. */
    return supervisor_add(
        run->supervisor, ROLE_DAEMON, "the front",
        (char *[]){program, "--checked", "--config", config, "--pools", pools, NULL},
        workspace_bind(w, FRONT_SOCKET, SOCK_STREAM));
}

static int run_add_nginx(Run *run) {
    AUTO_FREE char *program = NULL;

    if (nginx_find(&program) < 0 || nginx_prepare(&run->workspace, &run->address) < 0)
        return -EIO;
    return supervisor_add(
        run->supervisor, ROLE_NGINX, "nginx",
        (char *[]){program, "-e", "/dev/null", "-p", run->workspace.path, "-c", NGINX_CONFIG, NULL},
        fd_take(&run->address.fd));
}

static void run_on_ready(void *userdata) {
    const Run *run = userdata;

    if (!run->address.is_loopback && run->setup.front.auth == AUTH_LOOPBACK)
        log_warning("callers on other hosts are refused until there is an \"auth\" setting");
    banner_print(&run->setup, &run->address);
}

/* Whatever we open must not end up as a standard descriptor that our caller left closed. */
static void fill_standard_descriptors(void) {
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_close(&fd);
}

int command_run(const Arguments *arguments) {
    CLEANUP(run_clear) Run run = {.address.fd = -1};

    fill_standard_descriptors();
    if (run_load(&run, arguments) < 0 || workspace_open(&run.workspace) < 0 ||
        supervisor_new(&run.workspace, &run.supervisor) < 0 ||
        address_listen(arguments->listen, &run.address) < 0 ||
        workspace_make_folder(&run.workspace, POOL_FOLDER) < 0)
        return EXIT_FAILURE;

    for (size_t i = 0; i < run.setup.n_pools; i++)
        if (run_add_pool(&run, &run.setup.pools[i]) < 0)
            return EXIT_FAILURE;
    if (run_add_front(&run) < 0 || run_add_nginx(&run) < 0)
        return EXIT_FAILURE;

    /* From here on, a log that nobody reads must not keep us from restarting a daemon. */
    log_open("mcp-relay", true);
    return supervisor_run(run.supervisor, run_on_ready, &run);
}
