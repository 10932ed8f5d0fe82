#include "cli/common/instance.h"

#include <glob.h>
#include <sys/stat.h>

#include "cli/common/units.h"
#include "cli/common/workspace.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/control/pool-status.h"

#define LOOK_INTERVAL (50 * MSEC)

/* Runs are told apart by port, since a host can be written in many ways. */
static const char *port_of(const char *address) {
    return strrchr(address, ':') ? strrchr(address, ':') + 1 : address;
}

typedef bool (*RunFilter)(const void *wanted, json_object *run);

static bool is_named(const void *wanted, json_object *run) {
    const Arguments *arguments = wanted;
    AUTO_FREE char *state = arguments->state ? realpath(arguments->state, NULL) : NULL;

    if (arguments->state && (!state || strcmp(state, jtree_get_string(run, "state")) != 0))
        return false;
    return !arguments->listen ||
           strcmp(port_of(arguments->listen), port_of(jtree_get_string(run, "listen"))) == 0;
}

/* Trusts only directories that we own: anyone can create one, and send false replies from it. */
static void find_runs_in(const char *base, RunFilter filter, const void *wanted, char ***dirs,
                         Buffer *list) {
    AUTO_FREE char *pattern = path_join(base, WORKSPACE_PREFIX "??????");
    AUTO_JTREE json_object *request = control_request("describe");
    glob_t found;

    if (!pattern || glob(pattern, 0, NULL, &found) != 0)
        return;
    for (char **path = found.gl_pathv; *path; path++) {
        AUTO_JTREE json_object *run = NULL;
        struct stat st;

        if (lstat(*path, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid() &&
            control_ask(&(ControlTarget){*path, CONTROL_DIR, RUN_NAME, .timeout = 2 * SECOND},
                        request, &run) == 0 &&
            filter(wanted, run) && strv_push(dirs, slice_of(*path)) == 0)
            buffer_printf(list, "%s%s", list->size > 0 ? ", " : "",
                          jtree_get_string(run, "listen"));
    }
    globfree(&found);
}

static char **find_runs(RunFilter filter, const void *wanted, Buffer *list) {
    AUTO_FREE char *base = realpath(workspace_base(), NULL);
    char **runs = NULL;

    find_runs_in("/tmp", filter, wanted, &runs, list);
    if (base && strcmp(base, "/tmp") != 0)
        find_runs_in(base, filter, wanted, &runs, list);
    return runs;
}

/* `pair` is a key and its value. */
static bool has_value(const void *pair, json_object *run) {
    const char *const *words = pair;

    return strcmp(jtree_get_string(run, words[0]), words[1]) == 0;
}

char **instance_find_runs_with_tokens(const char *path) {
    AUTO_BUFFER Buffer list = {0};

    return find_runs(has_value, (const char *[]){"tokens", path}, &list);
}

char *instance_find_run_with(const char *key, const char *path) {
    AUTO_BUFFER Buffer list = {0};
    AUTO_STRV char **runs = find_runs(has_value, (const char *[]){key, path}, &list);

    return runs ? strdup(runs[0]) : NULL;
}

json_object *instance_describe_run(const Instance *instance) {
    AUTO_JTREE json_object *request = control_request("describe");
    ControlTarget target = instance_target(instance, RUN_NAME);

    return control_command(&target, request);
}

bool instance_find(const Arguments *arguments, Instance *instance) {
    bool chosen = arguments->listen || arguments->state;
    bool installed = !chosen && access(RUNTIME_DIR, F_OK) == 0;
    AUTO_BUFFER Buffer list = {0};
    AUTO_STRV char **runs = find_runs(is_named, arguments, &list);

    if (installed && geteuid() == 0) {
        if (runs)
            log_info("this is the installed service; for a run, give --listen with one of %s",
                     buffer_string(&list));
        *instance = (Instance){strdup(RUNTIME_DIR), true};
    } else if (runs && !runs[1]) {
        *instance = (Instance){strdup(runs[0]), false};
    } else if (runs) {
        log_error("there are several runs: give --listen with one of %s", buffer_string(&list));
    } else if (installed) {
        log_error("only root may operate the installed service");
    } else
        log_error(chosen ? "you have no such run"
                         : "no relay is running: neither the service nor a run of yours");
    return instance->runtime;
}

void instance_clear(Instance *instance) {
    free(TAKE_PTR(instance->runtime));
}

bool instance_list_pools(const Instance *instance, char ***names) {
    AUTO_FREE char *dir = path_join(instance->runtime, CONTROL_DIR);
    int r = path_list_dir(dir ?: "", SOCKET_SUFFIX, names);

    if (r < 0)
        log_errno(r, "cannot list the pools in %s", instance->runtime);
    return r == 0;
}

char *instance_find_pool_of(const Instance *instance, const char *server) {
    AUTO_JTREE json_object *pools = pool_status_collect(instance->runtime, CONTROL_DIR, 0);

    JTREE_FOREACH(pool, pools)
        JTREE_FOREACH(entry, jtree_member(pool, "servers", json_type_array))
            if (strcmp(server, jtree_get_string(entry, "name")) == 0)
                return strdup(jtree_get_string(pool, "name"));
    log_error("there is no server \"%s\"; 'mcp-relay status' lists them", server);
    return NULL;
}

bool instance_list_session_holders(const Instance *instance, char ***names) {
    AUTO_FREE char *hub = path_join(instance->runtime, CONTROL_DIR "/" HUB_NAME SOCKET_SUFFIX);

    return instance_list_pools(instance, names) && hub &&
           (access(hub, F_OK) < 0 || strv_push(names, SLICE(HUB_NAME)) == 0);
}

/* systemd forgets a failed start while it retries, so keep checking for one. */
json_object *instance_await_pool(const Instance *instance, const char *pool, usec_t timeout) {
    AUTO_JTREE json_object *request = control_request("status");
    ControlTarget target = instance_target(instance, pool);

    target.timeout = SECOND;
    for (usec_t end = clock_now() + timeout; clock_now() < end; usleep(LOOK_INTERVAL)) {
        AUTO_JTREE json_object *status = NULL;
        int r = control_ask(&target, request, &status);

        if (r == 0 && !jtree_get_bool(status, "restarting"))
            return TAKE_PTR(status);
        if (r < 0 && instance->installed && unit_pool_cannot_start(pool))
            return NULL;
    }
    log_error("pool %s does not answer", pool);
    return NULL;
}

bool instance_exists(void) {
    AUTO_BUFFER Buffer list = {0};
    AUTO_STRV char **runs = find_runs(is_named, &(Arguments){0}, &list);

    return runs || (geteuid() == 0 && access(RUNTIME_DIR, F_OK) == 0);
}

json_object *instance_identify(const Instance *instance, const char *user, Slice claims) {
    AUTO_JTREE json_object *request = control_request("identify");
    ControlTarget target = instance_target(instance, FRONT_NAME);

    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bytes(request, "claims", claims);
    return control_command(&target, request);
}

bool instance_run_validate_config(const Instance *instance) {
    AUTO_JTREE json_object *request = control_request("reload");
    ControlTarget run = instance_target(instance, RUN_NAME);

    jtree_put_bool(request, "onlyCheck", true);

    AUTO_JTREE json_object *reply = control_command(&run, request);
    return reply;
}
