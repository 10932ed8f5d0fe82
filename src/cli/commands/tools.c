/* mcp-relay tools, and mcp-relay tools approve. */
#include "cli/commands/tools.h"

#include <stdio.h>

#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/control/pool-status.h"
#include "lib/json/json-text.h"
#include "lib/mcp/tool-difference.h"

/* The pool enforces the real timeouts. This one only covers a pool that hangs. */
#define START_TIME (3600 * SECOND)

static json_object *add_tool(json_object *tools, const char *server, Slice name,
                             const char *state) {
    json_object *tool = jtree_add_object(tools, NULL);

    jtree_put_text(tool, "server", slice_of(server));
    jtree_put_text(tool, "name", name);
    jtree_put_text(tool, "state", slice_of(state));
    return tool;
}

/* `changed` is the pool's list of the tools that are withheld, or have just been approved. */
static void add_changed(json_object *tools, const char *server, json_object *changed,
                        const char *state) {
    JTREE_FOREACH(given, changed) {
        json_object *tool = add_tool(tools, server, jtree_get_bytes(given, "name"), state);

        jtree_put_bool(tool, "isNew", !jtree_get_bytes(given, "approved").data);
        tool_difference_find(jtree_get_bytes(given, "approved"),
                             jtree_get_bytes(given, "definition"),
                             jtree_add_array(tool, "difference"));
    }
}

static bool is_among(json_object *withheld, Slice name) {
    JTREE_FOREACH(tool, withheld)
        if (jtext_string_is(name, jtree_get_bytes(tool, "name")))
            return true;
    return false;
}

static bool list_tools(const Instance *instance, const char *pool, const char *server,
                       json_object *out) {
    AUTO_JTREE json_object *request = control_request("tools");
    json_object *tools = jtree_member(out, "tools", json_type_array);
    ControlTarget target = instance_target(instance, pool);

    target.timeout = START_TIME;
    jtree_put_bytes(request, "server", slice_of(server));

    AUTO_JTREE json_object *reply = control_command(&target, request);
    json_object *withheld = jtree_member(reply, "withheld", json_type_array);
    for (Slice rest = jtext_items(jtree_get_bytes(reply, "tools")), tool;
         (tool = jtext_take_token(&rest)).data;) {
        AUTO_FREE char *name = jtext_string_dup(jtext_find(tool, "name"));

        if (name && !is_among(withheld, jtext_find(tool, "name")))
            add_tool(tools, server, slice_of(name),
                     jtree_get_bool(reply, "pin") ? "pinned" : "offered");
    }
    add_changed(tools, server, withheld, "withheld");
    if (*jtree_get_string(reply, "failure"))
        jtree_put_text(jtree_member(out, "notListed", json_type_object), server,
                       jtree_get_bytes(reply, "failure"));
    return reply;
}

static void print_side(char sign, json_object *difference, const char *key) {
    AUTO_BUFFER Buffer line = {0};

    text_write_visibly(&line, jtree_get_bytes(difference, "path"));
    buffer_append(&line, SLICE(": "));
    text_write_visibly(&line, jtree_get_bytes(difference, key));
    if (jtree_get_bytes(difference, key).data)
        printf("    %c %s\n", sign, buffer_string(&line));
}

void tools_print_difference(json_object *differences) {
    JTREE_FOREACH(difference, differences) {
        print_side('-', difference, "was");
        print_side('+', difference, "is");
    }
}

static void print_changed(json_object *tools) {
    JTREE_FOREACH(tool, tools)
        if (jtree_member(tool, "difference", json_type_array)) {
            print_escaped(
                "%s %s: %s, %s", jtree_get_string(tool, "server"), jtree_get_string(tool, "name"),
                jtree_get_bool(tool, "isNew") ? "new" : "changed", jtree_get_string(tool, "state"));
            tools_print_difference(jtree_member(tool, "difference", json_type_array));
        }
}

static void print_tools(json_object *out) {
    json_object *tools = jtree_member(out, "tools", json_type_array);
    json_object *not_listed = jtree_member(out, "notListed", json_type_object);
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "TOOL", "STATE", NULL});
    JTREE_FOREACH(tool, tools) {
        text_table_add(&t, "%s", jtree_get_string(tool, "server"));
        text_table_add(&t, "%s", jtree_get_string(tool, "name"));
        text_table_add(&t, "%s", jtree_get_string(tool, "state"));
    }
    text_table_print(&t);
    print_changed(tools);
    if (!not_listed)
        return;
    json_object_object_foreach(not_listed, server, why)
        print_escaped("%s: its tools cannot be listed: %s", server, json_object_get_string(why));
}

static bool approve(const Arguments *arguments, const Instance *instance, json_object *out) {
    const char *server = arguments->operands[0];
    AUTO_FREE char *pool = instance_find_pool_of(instance, server);
    AUTO_JTREE json_object *request = control_request("approve");
    json_object *tools = jtree_add_array(out, "tools");

    if (!pool)
        return false;
    jtree_put_bytes(request, "server", slice_of(server));
    jtree_put_bytes(request, "tool", slice_of(arguments->operands[1]));

    ControlTarget target = instance_target(instance, pool);
    AUTO_JTREE json_object *reply = control_command(&target, request);
    add_changed(tools, server, jtree_member(reply, "approved", json_type_array), "approved");
    if (reply && !arguments->json && jtree_length(tools) == 0)
        print_escaped("no tool of %s is withheld", server);
    if (!arguments->json)
        print_changed(tools);
    return reply;
}

static bool list_all(const Instance *instance, json_object *out) {
    AUTO_JTREE json_object *pools = pool_status_collect(instance->runtime, CONTROL_DIR, 0);
    bool complete = pools;

    JTREE_FOREACH(pool, pools) {
        if (*jtree_get_string(pool, "problem"))
            log_error("pool %s: %s", jtree_get_string(pool, "name"),
                      jtree_get_string(pool, "problem"));
        complete &= !*jtree_get_string(pool, "problem");
        JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array))
            complete &= list_tools(instance, jtree_get_string(pool, "name"),
                                   jtree_get_string(server, "name"), out);
    }
    return complete;
}

static bool command_tools(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *server = arguments->action ?: arguments->operands[0];
    AUTO_FREE char *pool = NULL;

    if (!instance_find(arguments, &instance))
        return false;
    if (arguments->action && arguments->operands[0])
        return approve(arguments, &instance, out);
    if (server && !(pool = instance_find_pool_of(&instance, server)))
        return false;

    jtree_add_array(out, "tools");
    jtree_add_object(out, "notListed");

    bool complete = server ? list_tools(&instance, pool, server, out) : list_all(&instance, out);
    if (!arguments->json)
        print_tools(out);
    return complete;
}

const Command tools_commands[] = {
    {"tools", NULL, "[SERVER]", 0, 1, TAKES_COMMON, NULL,
     .summary = "List the tools, and what differs in those that are withheld",
     .operate = command_tools},
    {"tools", "approve", "SERVER [TOOL]", 0, 2, TAKES_COMMON, NULL,
     .summary = "Trust the withheld tools of a server with \"pin\"", .operate = command_tools},
    {0},
};
