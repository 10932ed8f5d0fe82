/* mcp-relay reload. */
#include "cli/common/commands.h"
#include "cli/reload/service.h"
#include "lib/base/log.h"

static struct {
    const char *pool;
    bool front, portal, sockets, telemetry;
} options;

static bool command_reload(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    if (!instance_find(a, &instance))
        return false;
    if (!instance.installed &&
        (options.pool || options.front || options.portal || options.sockets || options.telemetry)) {
        log_error("--pool, --front, --portal, --telemetry and --sockets are for the installed "
                  "service; a run reloads as a whole");
        return false;
    }
    if (options.sockets)
        return installed_start_all(&instance);
    if (options.pool)
        return installed_configure_pool(&instance, options.pool);
    if (options.portal)
        return installed_configure_portal(&instance);
    if (options.telemetry)
        return installed_configure_telemetry(&instance);
    if (options.front)
        return installed_configure_front(&instance);

    bool ok = reload_instance(&instance);
    if (ok && !a->json)
        puts("reloaded");
    return ok;
}

static const CommandOption reload_options[] = {
    {"pool", OPTION_TEXT, &options.pool, "NAME", NULL},
    {"front", OPTION_FLAG, &options.front, NULL, NULL},
    {"portal", OPTION_FLAG, &options.portal, NULL, NULL},
    {"sockets", OPTION_FLAG, &options.sockets, NULL, NULL},
    {"telemetry", OPTION_FLAG, &options.telemetry, NULL, NULL},
    {0},
};

const Command reload_commands[] = {
    {"reload", NULL, NULL, 0, 0, TAKES_COMMON, reload_options,
     .summary = "Put changed configuration files into effect", .operate = command_reload},
    {0},
};
