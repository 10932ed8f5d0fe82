/* mcp-relay remove. */
#include <stdio.h>

#include "cli/commands/pool-file.h"
#include "cli/common/commands.h"
#include "cli/common/progress.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/config/pool-edit.h"

static bool command_remove(const Arguments *arguments, json_object *out) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};
    CLEANUP(pool_file_clear) PoolFile file = {.lock = -1};
    const char *name = arguments->operands[0];

    if (!config_location_find(arguments, false, &location))
        return false;

    const PoolConfig *pool = relay_config_find_pool_with(&location.relay, name);
    if (pool && !pool_file_open(&location, pool->name, &file))
        return false;
    if (!pool || !pool_edit_has(&file.document, name)) {
        if (!pool && location.relay.report.n_errors > 0)
            log_error("\"%s\" is not found, but %s has mistakes, which 'mcp-relay check' shows",
                      name, location.path);
        else
            log_error("%s has no server \"%s\"", location.path, name);
        return false;
    }

    AUTO_BUFFER Buffer original = file.text;
    file.text = (Buffer){0};
    pool_edit_remove(&file.text, &file.document, buffer_slice(&original), name);
    if (!pool_file_commit(&file, &location))
        return false;
    jtree_put_text(out, "server", slice_of(name));
    jtree_put_text(out, "file", slice_of(file.path));
    if (!arguments->json)
        print_escaped("removed %s from %s; its users' data and its secrets in the .env file stay",
                      name, file.path);
    fflush(stdout);

    const ServerConfig *s = pool_config_find(pool, name);
    AUTO_JTREE json_object *request = package_request("uninstall", name), *reply = NULL;
    ControlTarget target = instance_target(&location.instance, pool->name);
    if (location.instance.runtime && s && server_config_is_installed(s))
        reply = progress_await(&target, request);
    return true;
}

const Command remove_commands[] = {
    {"remove", NULL, "NAME", 1, 1, TAKES_COMMON | TAKES_CONFIG, NULL,
     .summary = "Take a server's entry out, and reload",
     .details = "Its packages are deleted. Its users' data and its lines in the .env file stay.\n",
     .operate = command_remove},
    {0},
};
