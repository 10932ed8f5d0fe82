/* mcp-relay update, and mcp-relay rollback. */
#include <stdio.h>

#include "cli/commands/tools.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/progress.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/control/pool-status.h"
#include "lib/json/json-text.h"
#include "lib/mcp/tool-difference.h"

static struct {
    const char *to;
    char **env;
    bool dry_run, approve;
} options;

/* Returns an object that maps each tool's name to the text of its definition. */
static json_object *index_tools(Slice tools) {
    json_object *by_name = json_object_new_object();

    for (Slice rest = jtext_items(tools), tool; (tool = jtext_take_token(&rest)).data;) {
        AUTO_FREE char *name = jtext_string_dup(jtext_find(tool, "name"));

        if (name)
            jtree_put_bytes(by_name, name, tool);
    }
    return by_name;
}

static void add_change(json_object *changes, const char *name, Slice old, Slice new) {
    AUTO_JTREE json_object *difference = json_object_new_array();

    if (new.data)
        tool_difference_find(old, new, difference);
    if (new.data && jtree_length(difference) == 0)
        return;

    json_object *change = jtree_add_object(changes, NULL);
    jtree_put_text(change, "name", slice_of(name));
    jtree_put_text(change, "change",
                   slice_of(!old.data  ? "new"
                            : new.data ? "changed"
                                       : "removed"));
    jtree_put(change, "difference", TAKE_PTR(difference));
}

static void compare_tools(json_object *reply, json_object *changes) {
    AUTO_JTREE json_object *old = index_tools(jtree_get_bytes(reply, "oldTools")),
                           *new = index_tools(jtree_get_bytes(reply, "newTools"));

    if (!old || !new)
        return;
    json_object_object_foreach(new, name, tool) add_change(
        changes, name, jtree_get_bytes(old, name), slice_of(json_object_get_string(tool)));
    json_object_object_foreach(old, old_name, old_tool) if (!jtree_get_bytes(new, old_name).data)
        add_change(changes, old_name, slice_of(json_object_get_string(old_tool)), SLICE_NONE);
}

static void print_changes(const char *server, json_object *reply, json_object *changes) {
    if (!jtree_get_bytes(reply, "newTools").data)
        return;
    if (!jtree_get_bytes(reply, "oldTools").data)
        print_escaped("%s: %s does not start, so each tool counts as new", server,
                      jtree_get_string(reply, "from"));
    if (jtree_length(changes) == 0)
        print_escaped("%s: its tools are the same", server);
    JTREE_FOREACH(change, changes) {
        print_escaped("%s %s: %s", server, jtree_get_string(change, "name"),
                      jtree_get_string(change, "change"));
        tools_print_difference(jtree_member(change, "difference", json_type_array));
    }
}

static bool is_confirmed(const char *server) {
    char answer[16] = "";

    printf("Approve these tools, and switch %s? [y/N] ", server);
    fflush(stdout);
    return fgets(answer, sizeof answer, stdin) && (*answer | 0x20) == 'y';
}

static bool switch_over(const Arguments *a, const ControlTarget *target, const char *server,
                        json_object *reply, json_object *out) {
    AUTO_JTREE json_object *request = package_request("switch", server), *answer = NULL;
    int64_t n_withheld = jtree_get_int(reply, "withheld");
    bool asks = n_withheld > 0 && !options.approve && !a->json && isatty(STDIN_FILENO) &&
                isatty(STDOUT_FILENO);
    bool approves = options.approve || (asks && is_confirmed(server));

    if (asks && !approves) {
        print_escaped("%s: stays at %s", server, jtree_get_string(reply, "from"));
        return true;
    }
    jtree_put_bytes(request, "id", jtree_get_bytes(reply, "id"));
    jtree_put_bool(request, "approve", approves && n_withheld > 0);
    if (!reply_is_good((answer = progress_await(target, request))))
        return false;
    jtree_put_bool(out, "switched", true);
    jtree_put_int(out, "withheldTools", approves ? 0 : n_withheld);
    if (!a->json)
        print_escaped("%s: switched to %s%s; calls in flight finish on %s", server,
                      jtree_get_string(reply, "to"),
                      approves && n_withheld > 0 ? ", whose tools are approved" : "",
                      jtree_get_string(reply, "from"));
    if (!approves && n_withheld > 0)
        log_warning("%s: %d tool(s) are withheld (pin) until 'mcp-relay tools approve %s'; 'update "
                    "--approve' does both in one step",
                    server, (int)n_withheld, server);
    return true;
}

static bool change_version(const Arguments *a, const ControlTarget *target, const char *server,
                           bool is_rollback, json_object *out) {
    AUTO_JTREE json_object *request = package_request("update", server);

    jtree_put_bytes(request, "version", slice_of(options.to));
    jtree_put_bool(request, "rollback", is_rollback);
    jtree_put_strv(request, "values", options.env);

    AUTO_JTREE json_object *reply = progress_await(target, request);
    jtree_put_text(out, "server", slice_of(server));
    jtree_put_text(out, "package", jtree_get_bytes(reply, "name"));
    jtree_put_text(out, "from", jtree_get_bytes(reply, "from"));
    jtree_put_text(out, "to", jtree_get_bytes(reply, "to"));
    jtree_put_text(out, "error", jtree_get_bytes(reply, "error"));
    jtree_put_bool(out, "switched", false);
    JTREE_FOREACH(name, jtree_member(reply, "needs", json_type_array))
        log_info("%s: it was probed with a placeholder; give a real value with --env %s=VALUE, "
                 "which is not stored",
                 server, json_object_get_string(name));
    if (!reply_is_good(reply)) {
        if (jtree_get_bytes(reply, "from").data)
            log_info("%s: stays at %s", server, jtree_get_string(reply, "from"));
        return false;
    }

    json_object *changes = jtree_add_array(out, "tools");
    bool is_up_to_date = jtree_get_bool(reply, "upToDate");
    compare_tools(reply, changes);
    if (!a->json && is_up_to_date)
        print_escaped("%s: %s %s is up to date", server, jtree_get_string(reply, "name"),
                      jtree_get_string(reply, "from"));
    else if (!a->json)
        print_escaped("%s: %s %s -> %s", server, jtree_get_string(reply, "name"),
                      jtree_get_string(reply, "from"), jtree_get_string(reply, "to"));
    if (!a->json)
        print_changes(server, reply, changes);
    if (options.dry_run && !a->json && !is_up_to_date)
        print_escaped("%s: stays at %s, since this is a dry run", server,
                      jtree_get_string(reply, "from"));
    fflush(stdout);
    return is_up_to_date || options.dry_run || switch_over(a, target, server, reply, out);
}

static bool change_named(const Arguments *a, const Instance *instance, bool is_rollback,
                         json_object *out) {
    AUTO_FREE char *pool = instance_find_pool_of(instance, a->operands[0]);
    ControlTarget target = instance_target(instance, pool);

    return pool && change_version(a, &target, a->operands[0], is_rollback,
                                  jtree_add_object(jtree_add_array(out, "servers"), NULL));
}

static bool update_all(const Arguments *a, const Instance *instance, json_object *out) {
    AUTO_JTREE json_object *pools = pool_status_collect(instance->runtime, CONTROL_DIR, 0);
    json_object *results = jtree_add_array(out, "servers");
    bool ok = pools, has_any = false;

    JTREE_FOREACH(pool, pools) {
        ControlTarget target = instance_target(instance, jtree_get_string(pool, "name"));

        if (*jtree_get_string(pool, "problem"))
            log_error("pool %s: %s", target.name, jtree_get_string(pool, "problem"));
        ok &= !*jtree_get_string(pool, "problem");
        JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array)) {
            json_object *package = jtree_member(server, "package", json_type_object);
            const char *name = jtree_get_string(server, "name");

            has_any |= package != NULL;
            if (jtree_get_bytes(package, "fixedAt").data)
                log_info(
                    "%s: is left at %s, since its entry has a fixed version; 'mcp-relay update "
                    "%s' updates it",
                    name, jtree_get_string(package, "version"), name);
            else if (package)
                ok &= change_version(a, &target, name, false, jtree_add_object(results, NULL));
        }
    }
    if (!has_any)
        log_info("no server has a package that the relay installs");
    return ok;
}

static bool command_update(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    return instance_find(a, &instance) && (a->operands[0] ? change_named(a, &instance, false, out)
                                                          : update_all(a, &instance, out));
}

static bool command_rollback(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    return instance_find(a, &instance) && change_named(a, &instance, true, out);
}

static const char *check_update(const Arguments *a) {
    return !a->operands[0] && (options.to || options.env) ? "name a server to go with --to or --env"
                                                          : NULL;
}

static const CommandOption update_options[] = {
    {"to", OPTION_TEXT, &options.to, "VERSION", "take this version, and not the newest"},
    {"dry-run", OPTION_FLAG, &options.dry_run, NULL, "show what would change, and do not switch"},
    {"approve", OPTION_FLAG, &options.approve, NULL,
     "with \"pin\", trust the tools of the new version"},
    {"env", OPTION_ASSIGNMENTS, &options.env, "NAME=VALUE",
     "a value for ${user.NAME}, for the probe alone"},
    {0},
};

const Command update_commands[] = {
    {"update", NULL, "[SERVER]", 0, 1, TAKES_COMMON, update_options,
     .summary = "Install a later version, probe it, and switch to it",
     .details = "It shows how the tools differ. With no SERVER, it does so for all.\n",
     .check = check_update, .operate = command_update},
    {0},
};

const Command rollback_commands[] = {
    {"rollback", NULL, "SERVER", 1, 1, TAKES_COMMON, NULL,
     .summary = "Go back to the version before", .operate = command_rollback},
    {0},
};
