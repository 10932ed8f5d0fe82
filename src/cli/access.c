/* mcp-relay access. The front says who the user is and the pools what they may do, each by the code
 * that serves requests. */
#include "base/log.h"
#include "base/strv.h"
#include "cli/commands.h"
#include "cli/instance.h"
#include "cli/table.h"

/* The pool keeps the deadlines. This is for a pool that hangs. */
#define PROBE_TIME (3600 * SECOND)

static json_object *request_for(const char *command, json_object *identity) {
    json_object *request = control_request(command);

    json_put_bytes(request, "user", json_get_bytes(identity, "user"));
    json_put_bytes(request, "claims", json_get_bytes(identity, "claims"));
    return request;
}

/* Only the server knows its tools, so it is started for this. */
static json_object *probe_for_tools(json_object *identity, ControlTarget target,
                                    json_object *server) {
    AUTO_JSON json_object *probe = request_for("probe", identity), *found = NULL;

    json_put_bytes(probe, "server", json_get_bytes(server, "name"));
    target.timeout = PROBE_TIME;

    int r = control_ask(&target, probe, &found);
    if (json_get_bool(found, "ok"))
        return json_object_get(json_member(found, "tools", json_type_array));
    json_put_text(
        server, "toolsUnknown",
        r < 0 ? slice_of(control_explain(r))
              : json_get_bytes(found, *json_get_string(found, "error") ? "error" : "failure"));
    return NULL;
}

static void add_tools(json_object *identity, ControlTarget target, json_object *server) {
    AUTO_JSON json_object *request = request_for("access", identity);
    AUTO_JSON json_object *tools =
        json_object_get(json_member(server, "toolNames", json_type_array))
            ?: probe_for_tools(identity, target, server);
    Slice name = json_get_bytes(server, "name");

    if (!tools)
        return;
    json_put_bytes(request, "server", name);
    json_put(request, "tools", json_object_get(tools));

    AUTO_JSON json_object *reply = control_command(&target, request);
    json_put(server, "tools", json_object_get(json_member(reply, "tools", json_type_array)));
}

static void add_row(TextTable *t, json_object *server, json_object *tool) {
    text_table_add(t, "%s", json_get_string(server, "name"));
    text_table_add(t, "%s%s%s", json_get_string(tool, "name"),
                   *json_get_string(tool, "listedAs") ? " as " : "",
                   json_get_string(tool, "listedAs"));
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
        if (json_get_bool(server, "allowed") &&
            FITS_ANY(json_get_string(server, "credentials"), "missing", "refused"))
            print_escaped("%s: no call works, since this user's credentials for it are %s",
                          json_get_string(server, "name"), json_get_string(server, "credentials"));
        else if (*json_get_string(server, "toolsUnknown"))
            print_escaped("%s: its tools are not known: %s", json_get_string(server, "name"),
                          json_get_string(server, "toolsUnknown"));
}

static void describe_identity(const Arguments *arguments, json_object *identity, json_object *out) {
    json_put_text(out, "user", json_get_bytes(identity, "user"));
    json_put_lines(out, "claims", json_get_bytes(identity, "claims"));
    json_put_bool(out, "known", !*json_get_string(identity, "unknown"));
    json_put(out, "hubs", json_object_get(json_member(identity, "hubs", json_type_array)));
    if (*json_get_string(identity, "remark"))
        log_info("%s", json_get_string(identity, "remark"));
    if (*json_get_string(identity, "unknown"))
        log_line(arguments->claims.size > 0 ? LOG_WARNING : LOG_ERR,
                 "the user \"%s\" is unknown: %s", arguments->operand,
                 json_get_string(identity, "unknown"));
}

static void print_hubs(json_object *hubs) {
    JSON_FOREACH(hub, hubs)
        if (!json_get_bool(hub, "allowed"))
            print_escaped("hub %s: closed to this user (allow)", json_get_string(hub, "name"));
        else if (json_get_bool(hub, "limitsTools"))
            print_escaped("hub %s: its own \"tools\" may close more of these there",
                          json_get_string(hub, "name"));
}

bool command_access(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JSON json_object *identity =
        instance_find(arguments, &instance)
            ? instance_identify(&instance, arguments->operand, buffer_slice(&arguments->claims))
            : NULL;
    AUTO_JSON json_object *request = request_for("access", identity);
    AUTO_STRV char **pools = NULL;

    if (!identity)
        return false;
    describe_identity(arguments, identity, out);

    json_object *servers = json_add_array(out, "servers");
    /* With claims, the question is what somebody with those would get. */
    if (!json_get_bool(out, "known") && arguments->claims.size == 0)
        return false;

    bool complete = instance_list_pools(&instance, &pools);
    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(&instance, *pool);
        AUTO_JSON json_object *reply = control_command(&target, request);

        complete &= reply != NULL;
        JSON_FOREACH(server, json_member(reply, "servers", json_type_array)) {
            json_put_text(server, "pool", slice_of(*pool));
            if (json_get_bool(server, "allowed"))
                add_tools(identity, target, server);
            json_object_object_del(server, "toolNames");
            json_append(servers, json_object_get(server));
        }
    }
    if (!arguments->json) {
        print_access(servers);
        print_hubs(json_member(identity, "hubs", json_type_array));
    }
    return complete;
}
