#include "cli/probe.h"

#include <errno.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/path.h"
#include "base/spawn.h"
#include "base/strv.h"
#include "base/text.h"
#include "cli/instance.h"
#include "cli/loosening.h"
#include "cli/pool-places.h"
#include "cli/sandbox-check.h"
#include "cli/table.h"
#include "cli/units.h"
#include "cli/workspace.h"
#include "config/policy-check.h"
#include "config/pool-source.h"
#include "control/control.h"

#define OWN_POOL "probe"

/* The pool keeps the deadlines. This is for a pool that hangs. */
#define ANSWER_TIME (3600 * SECOND)

#define START_TIME (60 * SECOND)

static void print_result(const char *server, json_object *result) {
    AUTO_BUFFER Buffer title = {0};

    buffer_printf(&title, "%s%s%s", server, *json_get_string(result, "as") ? " as " : "",
                  json_get_string(result, "as"));

    const char *name = buffer_string(&title);
    json_object *tools = json_member(result, "tools", json_type_array);
    AUTO_BUFFER Buffer names = {0};

    JSON_FOREACH(tool, tools)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : ": ", json_object_get_string(tool));

    if (!json_get_bool(result, "ok"))
        print_escaped("server %s: FAILED: %s", name, json_get_string(result, "failure"));
    else if (!tools)
        print_escaped("server %s: started; it is not spoken to under broadcast", name);
    else
        print_escaped("server %s: started in %.2f s, revision %s, %zu tool%s%s", name,
                      json_get_double(result, "startSeconds"), json_get_string(result, "revision"),
                      json_length(tools), json_length(tools) == 1 ? "" : "s",
                      buffer_string(&names));
    JSON_FOREACH(line, json_member(result, "stderr", json_type_array))
        print_escaped("    %s", json_object_get_string(line));
}

/* What the probes of one check have in common. */
typedef struct Probing {
    const char *only;
    Setup *setup;
} Probing;

static void check_policy(Report *report, const PoolConfig *pool, const ServerConfig *server,
                         json_object *tools) {
    Document d = {.path = pool->path, .report = report, .server = server->name};
    AUTO_BUFFER Buffer lines = {0};

    policy_check_tools(&lines, &server->access, tools, true);
    for (Slice rest = buffer_slice(&lines), line; slice_split(&rest, '\n', &line);)
        document_warning(&d, SLICE_NONE, "%.*s", SLICE_ARGS(line));
}

static void advise_on_rights(const char *path, const char *group, bool is_written) {
    AUTO_BUFFER Buffer quoted = {0};

    text_write_shell_word(&quoted, slice_of(path));

    const char *word = buffer_string(&quoted);
    if (is_written)
        log_info("  to mend that: chgrp -R %s %s && chmod -R g+rwX %s && find %s -type d -exec "
                 "chmod g+s {} +",
                 group, word, word, word);
    else
        log_info("  to mend that: chgrp -R %s %s && chmod -R g+rX %s", group, word, word);
}

/* Gives how many of the paths in its sandbox the pool's user cannot use. */
static unsigned report_closed_paths(const Probing *probing, const PoolConfig *pool,
                                    const ServerConfig *server, json_object *closed) {
    JSON_FOREACH(item, closed) {
        const char *path = json_get_string(item, "path"), *key = json_get_string(item, "key");
        struct stat st;
        const struct group *own =
            stat(path, &st) == 0 && st.st_gid != 0 ? getgrgid(st.st_gid) : NULL;
        const char *group = own ? own->gr_name : "users";

        log_error("%s: server \"%s\": sandbox.%s: the pool's user cannot %s %s: %s", pool->path,
                  server->name, key, key, path, json_get_string(item, "cause"));
        if (!probing->setup->installed)
            continue;
        advise_on_rights(path, group, *key == 'w');
        log_info("  then 'systemctl edit mcp-relay-pool@%s', enter [Service] and "
                 "SupplementaryGroups=%s, and 'mcp-relay restart --pool %s'",
                 pool->name, group, pool->name);
    }
    return (unsigned)json_length(closed);
}

/* Once for each entry in `users` that has variables of its own, or else once. */
static unsigned probe_server(const ControlTarget *target, const PoolConfig *pool,
                             const ServerConfig *s, const Probing *probing) {
    unsigned n_failed = 0;

    for (int64_t number = 0, has_next = true; has_next; number++) {
        AUTO_JSON json_object *request = control_request("probe");

        json_put_bytes(request, "server", slice_of(s->name));
        json_put_bool(request, "checked", true);
        json_put_bool(request, "hasLogin", probing->setup->has_login);
        json_put_int(request, "number", number);

        AUTO_JSON json_object *result =
            pool_source_put(request, pool->path) ? control_command(target, request) : NULL;
        if (result)
            print_result(s->name, result);
        n_failed += !json_get_bool(result, "ok");
        if ((has_next = json_get_bool(result, "hasNext")))
            continue;

        sandbox_describe(s);
        n_failed +=
            report_closed_paths(probing, pool, s, json_member(result, "closed", json_type_array));
        if (json_get_bool(result, "ok"))
            check_policy(&probing->setup->report, pool, s,
                         json_member(result, "tools", json_type_array));
    }
    return n_failed;
}

static unsigned probe_pool(const ControlTarget *target, const PoolConfig *pool,
                           const Probing *probing) {
    unsigned n_failed = 0;

    for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
        if (probing->only && strcmp(probing->only, s->name) != 0)
            continue;
        else if (access_needs_caller(&s->access))
            print_escaped("server %s: not started, since it needs a %s own credentials", s->name,
                          s->personal ? "person's" : "caller's");
        else
            n_failed += probe_server(target, pool, s, probing);
    return n_failed;
}

/* A pool whose file is new is started for this, and stopped again. */
static unsigned probe_in_unit(const PoolConfig *pool, const Probing *probing) {
    UnitName storage;
    const char *socket = unit_of_pool(pool->name, "socket", &storage);
    bool is_new = !unit_is_active(socket);

    UnitName service;
    if (!loosening_is_current(pool) &&
        unit_is_active(unit_of_pool(pool->name, "service", &service))) {
        log_error("pool %s runs with other sandboxes than its file has; probe it after 'mcp-relay "
                  "reload'",
                  pool->name);
        return 1;
    }
    if (!loosening_update(pool) || (is_new && !unit_control("start", socket)))
        return 1;

    /* A probe may take long, so first see that there is a pool to wait for. */
    ControlTarget target = {RUNTIME_FOLDER, CONTROL_FOLDER, pool->name, .timeout = ANSWER_TIME};
    AUTO_JSON json_object *status =
        instance_await_pool(&(Instance){RUNTIME_FOLDER, true}, pool->name, START_TIME);
    unsigned n_failed = status ? probe_pool(&target, pool, probing) : 1;
    if (is_new && unit_stop_pool(pool->name))
        loosening_remove(pool->name);
    return n_failed;
}

static unsigned probe_as_ourselves(const PoolConfig *pool, const Probing *probing) {
    CLEANUP(workspace_close) Workspace w = {0};
    AUTO_FREE char *program = NULL;
    AUTO_STRV char **argv = NULL;

    if (path_find_program("mcp-relay-pool", &program) < 0 || workspace_open(&w) < 0 ||
        workspace_make_folder(&w, CONTROL_FOLDER) < 0 ||
        strv_extend(&argv, (char *[]){program, "--checked", NULL}) < 0 ||
        pool_places_add(&argv, probing->setup, pool, &w, NULL) < 0)
        return 1;

    int socket = workspace_bind(&w, CONTROL_FOLDER "/" OWN_POOL SOCKET_SUFFIX, SOCK_STREAM);
    if (socket < 0)
        return 1;

    pid_t pid = spawn(&(Spawn){
        .path = program,
        .argv = argv,
        .env = environ,
        .fds = {-1, -1, -1, socket},
        .n_fds = 4,
        .orphan_signal = SIGTERM,
        .listen_fds = true,
    });
    fd_close(&socket);
    if (pid < 0) {
        log_errno(pid, "cannot start %s", program);
        return 1;
    }

    unsigned n_failed = probe_pool(
        &(ControlTarget){w.path, CONTROL_FOLDER, OWN_POOL, .timeout = ANSWER_TIME}, pool, probing);
    kill(pid, SIGTERM);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return n_failed;
}

unsigned probe_all(Setup *setup, const char *only) {
    const Probing probing = {only, setup};
    unsigned n_failed = 0;
    bool found = !only;

    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++) {
        if (only ? !pool_config_find(pool, only) : pool->n_servers == 0)
            continue;
        found = true;
        n_failed +=
            setup->installed ? probe_in_unit(pool, &probing) : probe_as_ourselves(pool, &probing);
    }
    if (!found)
        log_error("there is no server \"%s\"", only);
    return n_failed + !found;
}
