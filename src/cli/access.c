/* mcp-relay access. The pools answer, so it shows the policy that is in effect. */
#include "base/strv.h"
#include "cli/commands.h"
#include "cli/instance.h"
#include "cli/table.h"

/* The pool keeps the deadlines. This is for a pool that hangs. */
#define PROBE_TIME (3600 * SECOND)

static json_object *access_request(const Arguments *arguments) {
    json_object *request = control_request("access");

    json_put_bytes(request, "user", slice_of(arguments->operand));
    json_put_bytes(request, "claims", buffer_slice(&arguments->claims));
    return request;
}

/* Only the server knows its tools, so it is started for this. */
static void add_tools(const Arguments *arguments, ControlTarget target, json_object *server) {
    AUTO_JSON json_object *probe = control_request("probe"), *found = NULL;
    AUTO_JSON json_object *request = access_request(arguments);
    Slice name = json_get_bytes(server, "name");

    json_put_bytes(probe, "server", name);
    target.timeout = PROBE_TIME;

    int r = control_ask(&target, probe, &found);
    json_object *tools = json_member(found, "tools", json_type_array);
    if (!json_get_bool(found, "ok")) {
        json_put_text(
            server, "toolsUnknown",
            r < 0 ? slice_of(strerror(-r))
                  : json_get_bytes(found, *json_get_string(found, "error") ? "error" : "failure"));
        return;
    }
    json_put_bytes(request, "server", name);
    json_put(request, "tools", json_object_get(tools));

    AUTO_JSON json_object *reply = control_command(&target, request);
    json_put(server, "tools", json_object_get(json_member(reply, "tools", json_type_array)));
}

static void add_row(TextTable *t, json_object *server, json_object *tool) {
    text_table_add(t, "%s", json_get_string(server, "name"));
    text_table_add(t, "%s", json_get_string(tool, "name"));
    text_table_add(t, "%s", json_get_bool(tool ?: server, "allowed") ? "yes" : "no");
    if (!tool && *json_get_string(server, "usersEntry") && json_get_bool(server, "allowed"))
        text_table_add(t, "%s; the entry \"%s\" in users applies", json_get_string(server, "rule"),
                       json_get_string(server, "usersEntry"));
    else
        text_table_add(t, "%s", json_get_string(tool ?: server, "rule"));
}

static void print_access(json_object *servers) {
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "TOOL", "ALLOWED", "BECAUSE", NULL});
    JSON_FOREACH(server, servers) {
        add_row(&t, server, NULL);
        JSON_FOREACH(tool, json_member(server, "tools", json_type_array))
            add_row(&t, server, tool);
    }
    text_table_print(&t);
    JSON_FOREACH(server, servers)
        if (*json_get_string(server, "toolsUnknown"))
            print_escaped("%s: its tools are not known: %s", json_get_string(server, "name"),
                          json_get_string(server, "toolsUnknown"));
}

bool command_access(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JSON json_object *request = access_request(arguments);
    AUTO_STRV char **pools = NULL;

    if (!instance_find(arguments, &instance))
        return false;

    json_put_text(out, "user", slice_of(arguments->operand));
    json_object *servers = json_add_array(out, "servers");
    bool complete = instance_list_pools(&instance, &pools);
    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(&instance, *pool);
        AUTO_JSON json_object *reply = control_command(&target, request);

        complete &= reply != NULL;
        JSON_FOREACH(server, json_member(reply, "servers", json_type_array)) {
            json_put_text(server, "pool", slice_of(*pool));
            if (json_get_bool(server, "allowed"))
                add_tools(arguments, target, server);
            json_append(servers, json_object_get(server));
        }
    }
    if (!arguments->json)
        print_access(servers);
    return complete;
}
