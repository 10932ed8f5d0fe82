/* mcp-relay restart. */
#include "cli/common/commands.h"
#include "cli/common/pool-restart.h"
#include "cli/common/relay-config.h"
#include "cli/common/text-table.h"
#include "cli/common/unit-drop-in.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#define TIMEOUT_MAX 86400

static struct { const char *pool, *timeout; } options;
static uint64_t timeout = RESTART_SECONDS;

/* Validates the files first: the new pool rereads them, and would serve nothing if they are bad. */
static bool prepare(const Instance *instance, const char *pool) {
    if (!instance->installed)
        return instance_run_validate_config(instance);

    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = true, .report.hide_warnings = true};
    relay_config_load(&relay, PKGSYSCONFDIR, &(PoolOptions){.missing = MISSING_IS_FINE});
    if (relay.report.n_errors > 0)
        log_error(RELOAD_REFUSED);

    const PoolConfig *config = relay_config_find_pool(&relay, pool);
    return relay.report.n_errors == 0 && (!config || unit_drop_in_update(config));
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

static bool restart_server(const Instance *instance, const char *pool, const char *server) {
    AUTO_JTREE json_object *request = control_request("restart");
    ControlTarget target = instance_target(instance, pool);

    jtree_put_bytes(request, "server", slice_of(server));
    AUTO_JTREE json_object *reply = control_command(&target, request);
    return reply;
}

static bool command_restart(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *server = arguments->operands[0];

    if (!instance_find(arguments, &instance))
        return false;

    AUTO_FREE char *pool =
        server ? instance_find_pool_of(&instance, server) : find_pool(&instance, options.pool);
    if (!pool ||
        !(server ? restart_server(&instance, pool, server)
                 : prepare(&instance, pool) && restart_pool(&instance, pool, (unsigned)timeout)))
        return false;

    jtree_put_text(out, "pool", slice_of(pool));
    jtree_put_bytes(out, "server", slice_of(server));
    if (!arguments->json && server)
        print_escaped("restarted %s: each of its processes stops when its calls have finished",
                      server);
    else if (!arguments->json)
        print_escaped("restarted pool %s", pool);
    return true;
}

static const char *check_restart(const Arguments *a) {
    if (!a->operands[0] == !options.pool)
        return "give either a server or --pool after 'restart'";
    if (options.timeout && !options.pool)
        return "--timeout is only for --pool";
    return options.timeout &&
                   (!decimal_parse(slice_of(options.timeout), &timeout) || timeout > TIMEOUT_MAX)
               ? "--timeout takes a whole number of seconds, up to 86400"
               : NULL;
}

static const CommandOption restart_options[] = {
    {"pool", OPTION_TEXT, &options.pool, "NAME",
     "replace this whole pool, when its calls have finished"},
    {"timeout", OPTION_TEXT, &options.timeout, "SECONDS",
     "how long the pool serves on while it has long calls (60)"},
    {0},
};

const Command restart_commands[] = {
    {"restart", NULL, "[SERVER]", 0, 1, TAKES_COMMON, restart_options,
     .summary = "Replace a server's processes as their calls finish",
     .details = "Its sessions go on with new ones, and its list cache is emptied.\n",
     .check = check_restart, .operate = command_restart},
    {0},
};
