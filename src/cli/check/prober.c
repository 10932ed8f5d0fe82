#include "cli/check/prober.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/common/pool-paths.h"
#include "cli/common/progress.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"

#define OWN_POOL "probe"

/* The pool enforces the real timeouts. This one only covers a pool that hangs. */
#define ANSWER_TIME (3600 * SECOND)

#define START_TIME (60 * SECOND)

/* A pool whose file is new is started for the probe, and stopped again in prober_close(). */
static bool open_unit(Prober *p) {
    const Instance instance = {RUNTIME_DIR, true};
    const char *name = p->pool->name;
    UnitName socket, service;
    bool is_outdated = !unit_drop_in_is_current(p->pool) &&
                       unit_is_active(unit_of_pool(name, "service", &service));

    if (is_outdated && !p->may_restart) {
        log_error("pool %s runs with other sandboxes than its file has; probe it after 'mcp-relay "
                  "reload'",
                  name);
        return false;
    }
    p->is_new = !unit_is_active(unit_of_pool(name, "socket", &socket));
    if (p->is_new)
        p->hold = unit_hold_pool(name);
    if (!unit_drop_in_update(p->pool) || (p->is_new && !unit_control("start", socket.text)) ||
        (is_outdated && !unit_drop_in_apply(p->pool, &(bool){false})))
        return false;

    /* A probe has a long timeout, so first make sure that the pool answers at all. */
    AUTO_JTREE json_object *status = instance_await_pool(&instance, name, START_TIME);
    p->target = (ControlTarget){RUNTIME_DIR, CONTROL_DIR, name, .timeout = ANSWER_TIME};
    return status;
}

static bool start_own_pool(Prober *p) {
    Workspace *w = &p->workspace;
    AUTO_FREE char *program = NULL;
    AUTO_STRV char **argv = NULL;

    if (p->state && mkdir(p->state, 0700) < 0 && errno != EEXIST)
        return log_errno(-errno, "cannot make %s", p->state) == 0;
    if (path_find_program("mcp-relay-pool", &program) < 0 || workspace_open(w) < 0 ||
        workspace_make_dir(w, CONTROL_DIR) < 0 ||
        strv_extend(&argv, (char *[]){program, "--checked", NULL}) < 0 ||
        pool_paths_add(&argv, p->relay, p->pool, w, NULL) < 0 ||
        pool_paths_add_packages(&argv, p->pool, p->state ?: w->path) < 0)
        return false;

    AUTO_CLOSE int socket = workspace_bind(w, CONTROL_DIR "/" OWN_POOL SOCKET_SUFFIX, SOCK_STREAM);
    if (socket < 0)
        return false;
    p->pid = spawn(&(Spawn){
        .path = program,
        .argv = argv,
        .env = environ,
        .fds = {-1, -1, -1, socket},
        .n_fds = 4,
        .orphan_signal = SIGTERM,
        .listen_fds = true,
    });
    p->target = (ControlTarget){w->path, CONTROL_DIR, OWN_POOL, .timeout = ANSWER_TIME};
    return p->pid > 0 || log_errno(p->pid, "cannot start %s", program) == 0;
}

bool prober_open(Prober *p) {
    AUTO_STRV char **running = NULL;

    if (p->relay->installed)
        return open_unit(p);
    if (!p->instance || !p->instance->runtime || !instance_list_pools(p->instance, &running) ||
        !strv_contains(running, p->pool->name))
        return start_own_pool(p);
    p->target = instance_target(p->instance, p->pool->name);
    p->target.timeout = ANSWER_TIME;
    return true;
}

void prober_close(Prober *p) {
    if (p->is_new && unit_stop_pool(p->pool->name))
        unit_drop_in_remove(p->pool->name);
    if (p->is_new)
        unit_release_pool(p->pool->name, &p->hold);
    if (p->pid > 0) {
        kill(p->pid, SIGTERM);
        TEMP_FAILURE_RETRY(waitpid(p->pid, NULL, 0));
    }
    workspace_close(&p->workspace);
}

json_object *prober_request(const Prober *p, const char *command, json_object *draft) {
    json_object *request = control_request(command);

    json_object_object_foreach(draft, key, value) jtree_put(request, key, json_object_get(value));
    jtree_put_bool(request, "checked", true);
    jtree_put_bool(request, "hasLogin", p->relay->has_auth);
    return request;
}

json_object *prober_install(const Prober *p, json_object *draft) {
    AUTO_JTREE json_object *request = prober_request(p, "install", draft),
                           *reply = progress_await(&p->target, request);

    return reply_is_good(reply) ? json_object_get(jtree_member(reply, "package", json_type_object))
                                : NULL;
}
