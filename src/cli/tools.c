/* mcp-relay tools, and mcp-relay tools approve. */
#include "cli/tools.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/instance.h"
#include "cli/table.h"
#include "control/survey.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/tool-difference.h"

/* The pool keeps the deadlines. This is for a pool that hangs. */
#define START_TIME (3600 * SECOND)

static json_object *add_tool(json_object *tools, const char *server, Slice name,
                             const char *state) {
    json_object *tool = json_add_object(tools, NULL);

    json_put_text(tool, "server", slice_of(server));
    json_put_text(tool, "name", name);
    json_put_text(tool, "state", slice_of(state));
    return tool;
}

/* `changed` is the pool's list of those that are withheld, or have just been approved. */
static void add_changed(json_object *tools, const char *server, json_object *changed,
                        const char *state) {
    JSON_FOREACH(given, changed) {
        json_object *tool = add_tool(tools, server, json_get_bytes(given, "name"), state);

        json_put_bool(tool, "isNew", !json_get_bytes(given, "approved").data);
        tool_difference_find(json_get_bytes(given, "approved"), json_get_bytes(given, "definition"),
                             json_add_array(tool, "difference"));
    }
}

static bool is_among(json_object *withheld, Slice name) {
    JSON_FOREACH(tool, withheld)
        if (json_string_is(name, json_get_bytes(tool, "name")))
            return true;
    return false;
}

static bool list_tools(const Instance *instance, const char *pool, const char *server,
                       json_object *out) {
    AUTO_JSON json_object *request = control_request("tools");
    json_object *tools = json_member(out, "tools", json_type_array);
    ControlTarget target = instance_target(instance, pool);

    target.timeout = START_TIME;
    json_put_bytes(request, "server", slice_of(server));

    AUTO_JSON json_object *reply = control_command(&target, request);
    json_object *withheld = json_member(reply, "withheld", json_type_array);
    for (Slice rest = json_items(json_get_bytes(reply, "tools")), tool;
         (tool = json_take_token(&rest)).data;) {
        AUTO_FREE char *name = json_string_dup(json_find(tool, "name"));

        if (name && !is_among(withheld, json_find(tool, "name")))
            add_tool(tools, server, slice_of(name),
                     json_get_bool(reply, "pin") ? "pinned" : "offered");
    }
    add_changed(tools, server, withheld, "withheld");
    if (*json_get_string(reply, "failure"))
        json_put_text(json_member(out, "notListed", json_type_object), server,
                      json_get_bytes(reply, "failure"));
    return reply;
}

static void print_side(char sign, json_object *difference, const char *key) {
    AUTO_BUFFER Buffer line = {0};

    text_write_visibly(&line, json_get_bytes(difference, "path"));
    buffer_append(&line, SLICE(": "));
    text_write_visibly(&line, json_get_bytes(difference, key));
    if (json_get_bytes(difference, key).data)
        printf("    %c %s\n", sign, buffer_string(&line));
}

void tools_print_difference(json_object *differences) {
    JSON_FOREACH(difference, differences) {
        print_side('-', difference, "was");
        print_side('+', difference, "is");
    }
}

static void print_changed(json_object *tools) {
    JSON_FOREACH(tool, tools)
        if (json_member(tool, "difference", json_type_array)) {
            print_escaped(
                "%s %s: %s, %s", json_get_string(tool, "server"), json_get_string(tool, "name"),
                json_get_bool(tool, "isNew") ? "new" : "changed", json_get_string(tool, "state"));
            tools_print_difference(json_member(tool, "difference", json_type_array));
        }
}

static void print_tools(json_object *out) {
    json_object *tools = json_member(out, "tools", json_type_array);
    json_object *not_listed = json_member(out, "notListed", json_type_object);
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "TOOL", "STATE", NULL});
    JSON_FOREACH(tool, tools) {
        text_table_add(&t, "%s", json_get_string(tool, "server"));
        text_table_add(&t, "%s", json_get_string(tool, "name"));
        text_table_add(&t, "%s", json_get_string(tool, "state"));
    }
    text_table_print(&t);
    print_changed(tools);
    if (!not_listed)
        return;
    json_object_object_foreach(not_listed, server, why)
        print_escaped("%s: its tools cannot be listed: %s", server, json_object_get_string(why));
}

static bool approve(const Arguments *arguments, const Instance *instance, json_object *out) {
    const char *server = arguments->more[0];
    AUTO_FREE char *pool = instance_find_pool_of(instance, server);
    AUTO_JSON json_object *request = control_request("approve");
    json_object *tools = json_add_array(out, "tools");

    if (!pool)
        return false;
    json_put_bytes(request, "server", slice_of(server));
    json_put_bytes(request, "tool", slice_of(arguments->more[1]));

    ControlTarget target = instance_target(instance, pool);
    AUTO_JSON json_object *reply = control_command(&target, request);
    add_changed(tools, server, json_member(reply, "approved", json_type_array), "approved");
    if (reply && !arguments->json && json_length(tools) == 0)
        print_escaped("no tool of %s is withheld", server);
    if (!arguments->json)
        print_changed(tools);
    return reply;
}

static bool list_all(const Instance *instance, json_object *out) {
    AUTO_JSON json_object *pools = survey_pools(instance->runtime, CONTROL_FOLDER, 0);
    bool complete = pools;

    JSON_FOREACH(pool, pools) {
        if (*json_get_string(pool, "problem"))
            log_error("pool %s: %s", json_get_string(pool, "name"),
                      json_get_string(pool, "problem"));
        complete &= !*json_get_string(pool, "problem");
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array))
            complete &= list_tools(instance, json_get_string(pool, "name"),
                                   json_get_string(server, "name"), out);
    }
    return complete;
}

bool command_tools(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *server = arguments->operand;
    AUTO_FREE char *pool = NULL;

    if (!instance_find(arguments, &instance))
        return false;
    if (arguments->more[0])
        return approve(arguments, &instance, out);
    if (server && !(pool = instance_find_pool_of(&instance, server)))
        return false;

    json_add_array(out, "tools");
    json_add_object(out, "notListed");

    bool complete = server ? list_tools(&instance, pool, server, out) : list_all(&instance, out);
    if (!arguments->json)
        print_tools(out);
    return complete;
}
