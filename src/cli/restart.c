/* mcp-relay restart. */
#include "cli/restart.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/strv.h"
#include "cli/instance.h"
#include "cli/loosening.h"
#include "cli/setup.h"
#include "cli/table.h"
#include "cli/units.h"

/* The pool's own patience with calls, and then its servers' stop. */
#define RESTART_TIME (150 * SECOND)

static bool wait_for_successor(const Instance *instance, const char *pool) {
    AUTO_JSON json_object *status = instance_await_pool(instance, pool, RESTART_TIME);
    const char *problem = json_get_string(status, "problem");

    if (*problem)
        log_error("pool %s: %s", pool, problem);
    return status && !*problem;
}

/* The new pool reads the files afresh, and would serve nothing if they were bad. */
static bool prepare(const Instance *instance, const char *pool) {
    if (!instance->installed)
        return instance_run_takes_its_files(instance);

    CLEANUP(setup_clear) Setup setup = {.installed = true, .report.hide_warnings = true};
    setup_load(&setup, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    if (setup.report.n_errors > 0)
        log_error(RELOAD_REFUSED);

    const PoolConfig *config = setup_find_pool(&setup, pool);
    return setup.report.n_errors == 0 && (!config || loosening_update(config));
}

static char *find_pool(const Instance *instance, const char *name) {
    AUTO_STRV char **pools = NULL;

    if (!instance_list_pools(instance, &pools))
        return NULL;
    if (strv_contains(pools, name))
        return strdup(name);
    log_error("there is no pool \"%s\"", name);
    return NULL;
}

bool restart_pool(const Instance *instance, const char *pool) {
    AUTO_JSON json_object *request = control_request("restart");
    ControlTarget target = instance_target(instance, pool);
    AUTO_JSON json_object *reply = control_command(&target, request);

    return reply && wait_for_successor(instance, pool);
}

static bool restart_server(const Instance *instance, const char *pool, const char *server) {
    AUTO_JSON json_object *request = control_request("restart");
    ControlTarget target = instance_target(instance, pool);

    json_put_bytes(request, "server", slice_of(server));
    AUTO_JSON json_object *reply = control_command(&target, request);
    return reply;
}

bool command_restart(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *server = arguments->operand;

    if (!instance_find(arguments, &instance))
        return false;

    AUTO_FREE char *pool =
        server ? instance_find_pool_of(&instance, server) : find_pool(&instance, arguments->pool);
    if (!pool || !(server ? restart_server(&instance, pool, server)
                          : prepare(&instance, pool) && restart_pool(&instance, pool)))
        return false;

    json_put_text(out, "pool", slice_of(pool));
    json_put_bytes(out, "server", slice_of(server));
    if (!arguments->json && server)
        print_escaped("restarted %s: each of its processes stops when its calls have finished",
                      server);
    else if (!arguments->json)
        print_escaped("restarted pool %s", pool);
    return true;
}
