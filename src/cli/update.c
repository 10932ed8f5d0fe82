/* mcp-relay update, and mcp-relay rollback. */
#include <stdio.h>

#include "base/log.h"
#include "base/strv.h"
#include "cli/instance.h"
#include "cli/progress.h"
#include "cli/table.h"
#include "cli/tools.h"
#include "control/survey.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/tool-difference.h"

/* Each definition as text, by the tool's name. */
static json_object *index_tools(Slice tools) {
    json_object *by_name = json_object_new_object();

    for (Slice rest = json_items(tools), tool; (tool = json_take_token(&rest)).data;) {
        AUTO_FREE char *name = json_string_dup(json_find(tool, "name"));

        if (name)
            json_put_bytes(by_name, name, tool);
    }
    return by_name;
}

static void add_change(json_object *changes, const char *name, Slice old, Slice new) {
    AUTO_JSON json_object *difference = json_object_new_array();

    if (new.data)
        tool_difference_find(old, new, difference);
    if (new.data && json_length(difference) == 0)
        return;

    json_object *change = json_add_object(changes, NULL);
    json_put_text(change, "name", slice_of(name));
    json_put_text(change, "change", slice_of(!old.data ? "new" : new.data ? "changed" : "removed"));
    json_put(change, "difference", TAKE_PTR(difference));
}

static void compare_tools(json_object *reply, json_object *changes) {
    AUTO_JSON json_object *old = index_tools(json_get_bytes(reply, "oldTools")),
                          *new = index_tools(json_get_bytes(reply, "newTools"));

    if (!old || !new)
        return;
    json_object_object_foreach(new, name, tool) add_change(changes, name, json_get_bytes(old, name),
                                                           slice_of(json_object_get_string(tool)));
    json_object_object_foreach(old, old_name, old_tool) if (!json_get_bytes(new, old_name).data)
        add_change(changes, old_name, slice_of(json_object_get_string(old_tool)), SLICE_NONE);
}

static void print_changes(const char *server, json_object *reply, json_object *changes) {
    if (!json_get_bytes(reply, "newTools").data)
        return;
    if (!json_get_bytes(reply, "oldTools").data)
        print_escaped("%s: %s does not start, so each tool counts as new", server,
                      json_get_string(reply, "from"));
    if (json_length(changes) == 0)
        print_escaped("%s: its tools are the same", server);
    JSON_FOREACH(change, changes) {
        print_escaped("%s %s: %s", server, json_get_string(change, "name"),
                      json_get_string(change, "change"));
        tools_print_difference(json_member(change, "difference", json_type_array));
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
    AUTO_JSON json_object *request = package_request("switch", server), *answer = NULL;
    int64_t n_withheld = json_get_int(reply, "withheld");
    bool asks =
        n_withheld > 0 && !a->approve && !a->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    bool approves = a->approve || (asks && is_confirmed(server));

    if (asks && !approves) {
        print_escaped("%s: stays at %s", server, json_get_string(reply, "from"));
        return true;
    }
    json_put_bytes(request, "id", json_get_bytes(reply, "id"));
    json_put_bool(request, "approve", approves && n_withheld > 0);
    if (!reply_is_good((answer = progress_await(target, request))))
        return false;
    json_put_bool(out, "switched", true);
    json_put_int(out, "withheldTools", approves ? 0 : n_withheld);
    if (!a->json)
        print_escaped("%s: switched to %s%s; calls in flight finish on %s", server,
                      json_get_string(reply, "to"),
                      approves && n_withheld > 0 ? ", whose tools are approved" : "",
                      json_get_string(reply, "from"));
    if (!approves && n_withheld > 0)
        log_warning("%s: %d tool(s) are withheld (pin) until 'mcp-relay tools approve %s'; 'update "
                    "--approve' does both in one step",
                    server, (int)n_withheld, server);
    return true;
}

static bool change_version(const Arguments *a, const ControlTarget *target, const char *server,
                           bool is_rollback, json_object *out) {
    AUTO_JSON json_object *request = package_request("update", server);

    json_put_bytes(request, "version", slice_of(a->to));
    json_put_bool(request, "rollback", is_rollback);
    json_put_strv(request, "values", a->env);

    AUTO_JSON json_object *reply = progress_await(target, request);
    json_put_text(out, "server", slice_of(server));
    json_put_text(out, "package", json_get_bytes(reply, "name"));
    json_put_text(out, "from", json_get_bytes(reply, "from"));
    json_put_text(out, "to", json_get_bytes(reply, "to"));
    json_put_text(out, "error", json_get_bytes(reply, "error"));
    json_put_bool(out, "switched", false);
    JSON_FOREACH(name, json_member(reply, "needs", json_type_array))
        log_info("%s: it was probed with a placeholder; give a real value with --env %s=VALUE, "
                 "which is not stored",
                 server, json_object_get_string(name));
    if (!reply_is_good(reply)) {
        if (json_get_bytes(reply, "from").data)
            log_info("%s: stays at %s", server, json_get_string(reply, "from"));
        return false;
    }

    json_object *changes = json_add_array(out, "tools");
    bool is_up_to_date = json_get_bool(reply, "upToDate");
    compare_tools(reply, changes);
    if (!a->json && is_up_to_date)
        print_escaped("%s: %s %s is up to date", server, json_get_string(reply, "name"),
                      json_get_string(reply, "from"));
    else if (!a->json)
        print_escaped("%s: %s %s -> %s", server, json_get_string(reply, "name"),
                      json_get_string(reply, "from"), json_get_string(reply, "to"));
    if (!a->json)
        print_changes(server, reply, changes);
    if (a->dry_run && !a->json && !is_up_to_date)
        print_escaped("%s: stays at %s, since this is a dry run", server,
                      json_get_string(reply, "from"));
    fflush(stdout);
    return is_up_to_date || a->dry_run || switch_over(a, target, server, reply, out);
}

static bool change_named(const Arguments *a, const Instance *instance, bool is_rollback,
                         json_object *out) {
    AUTO_FREE char *pool = instance_find_pool_of(instance, a->operand);
    ControlTarget target = instance_target(instance, pool);

    return pool && change_version(a, &target, a->operand, is_rollback,
                                  json_add_object(json_add_array(out, "servers"), NULL));
}

static bool update_all(const Arguments *a, const Instance *instance, json_object *out) {
    AUTO_JSON json_object *pools = survey_pools(instance->runtime, CONTROL_FOLDER, 0);
    json_object *results = json_add_array(out, "servers");
    bool ok = pools, has_any = false;

    JSON_FOREACH(pool, pools) {
        ControlTarget target = instance_target(instance, json_get_string(pool, "name"));

        if (*json_get_string(pool, "problem"))
            log_error("pool %s: %s", target.name, json_get_string(pool, "problem"));
        ok &= !*json_get_string(pool, "problem");
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array)) {
            json_object *package = json_member(server, "package", json_type_object);
            const char *name = json_get_string(server, "name");

            has_any |= package != NULL;
            if (json_get_bytes(package, "fixedAt").data)
                log_info(
                    "%s: is left at %s, since its entry has a fixed version; 'mcp-relay update "
                    "%s' updates it",
                    name, json_get_string(package, "version"), name);
            else if (package)
                ok &= change_version(a, &target, name, false, json_add_object(results, NULL));
        }
    }
    if (!has_any)
        log_info("no server has a package that the relay installs");
    return ok;
}

bool command_update(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    return instance_find(a, &instance) &&
           (a->operand ? change_named(a, &instance, false, out) : update_all(a, &instance, out));
}

bool command_rollback(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    return instance_find(a, &instance) && change_named(a, &instance, true, out);
}
