/*
 * mcp-relay access. The front identifies the user and the pools report what that user may do, each
 * with the same code that serves requests.
 */
#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/auth/token-limits.h"
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"

static struct {
    char **groups, **scopes;
    const char *server, *tool, *arguments;
} options;

static bool has_claims(void) {
    return options.groups || options.scopes;
}

static json_object *identify(const Instance *instance, const char *given) {
    AUTO_FREE char *user = directory_resolve(instance, given, DIRECTORY_NO_LINKS);
    AUTO_BUFFER Buffer claims = {0};

    for (char **group = options.groups; group && *group; group++)
        buffer_printf(&claims, CLAIM_GROUP "%s\n", *group);
    for (char **scope = options.scopes; scope && *scope; scope++)
        buffer_printf(&claims, CLAIM_SCOPE "%s\n", *scope);
    return user ? instance_identify(instance, user, buffer_slice(&claims)) : NULL;
}

/* The pool enforces the real timeouts. This one only covers a pool that hangs. */
#define PROBE_TIME (3600 * SECOND)

static json_object *request_for(const char *command, json_object *identity) {
    json_object *request = control_request(command);

    jtree_put_bytes(request, "user", jtree_get_bytes(identity, "user"));
    jtree_put_bytes(request, "claims", jtree_get_bytes(identity, "claims"));
    return request;
}

/* Only the server knows its tools, so it is started to list them. */
static json_object *probe_for_tools(json_object *identity, ControlTarget target,
                                    json_object *server) {
    AUTO_JTREE json_object *probe = request_for("probe", identity), *found = NULL;

    jtree_put_bytes(probe, "server", jtree_get_bytes(server, "name"));
    target.timeout = PROBE_TIME;

    int r = control_ask(&target, probe, &found);
    if (jtree_get_bool(found, "ok")) {
        jtree_put_bytes(server, "definitions", jtree_get_bytes(found, "definitions"));
        return json_object_get(jtree_member(found, "tools", json_type_array));
    }
    jtree_put_text(
        server, "toolsUnknown",
        r < 0 ? slice_of(control_explain(r))
              : jtree_get_bytes(found, *jtree_get_string(found, "error") ? "error" : "failure"));
    return NULL;
}

static json_object *find_tools(json_object *identity, ControlTarget target, json_object *server) {
    return json_object_get(jtree_member(server, "toolNames", json_type_array))
               ?: probe_for_tools(identity, target, server);
}

/* Returns the pool's explanation of each tool. */
static json_object *explain_tools(json_object *identity, ControlTarget target, json_object *server,
                                  json_object *tools) {
    AUTO_JTREE json_object *request = request_for("access", identity);

    jtree_put_bytes(request, "server", jtree_get_bytes(server, "name"));
    jtree_put(request, "tools", json_object_get(tools));
    if (jtree_get_bool(server, "needsHints"))
        jtree_put_bytes(request, "definitions", jtree_get_bytes(server, "definitions"));
    if (options.tool)
        jtree_put_bytes(request, "arguments", slice_trim(slice_of(options.arguments ?: "{}")));

    AUTO_JTREE json_object *reply = control_command(&target, request);
    return json_object_get(jtree_member(reply, "tools", json_type_array));
}

static void add_tools(json_object *identity, ControlTarget target, json_object *server) {
    AUTO_JTREE json_object *tools =
        jtree_get_bool(server, "allowed") ? find_tools(identity, target, server) : NULL;

    if (tools)
        jtree_put(server, "tools", explain_tools(identity, target, server, tools));
}

static bool is_among(json_object *names, const char *wanted) {
    JTREE_FOREACH(name, names)
        if (strcmp(json_object_get_string(name), wanted) == 0)
            return true;
    return false;
}

static bool try_call(json_object *identity, ControlTarget target, json_object *server,
                     json_object *out) {
    AUTO_JTREE json_object *tools = json_object_new_array(), *explained = NULL;
    json_object *call = jtree_add_object(out, "call"), *tool;

    jtree_put_bytes(call, "server", jtree_get_bytes(server, "name"));
    jtree_put_text(call, "tool", slice_of(options.tool));
    if (!jtree_get_bool(server, "allowed"))
        return jtree_put_bytes(call, "verdict", SLICE("deny")) &&
               jtree_put_bytes(call, "because", jtree_get_bytes(server, "rule"));

    AUTO_JTREE json_object *names = find_tools(identity, target, server);
    if (!names)
        log_warning("its tools are not known, so this one counts as destructive: %s",
                    jtree_get_string(server, "toolsUnknown"));
    jtree_append(tools, json_object_new_string(options.tool));
    explained = explain_tools(identity, target, server, tools);
    if (!explained || !(tool = json_object_array_get_idx(explained, 0)))
        return false;
    if (names && !is_among(names, jtree_get_string(tool, "name"))) {
        log_error("server \"%s\" lists no tool \"%s\"", options.server, options.tool);
        return false;
    }
    return jtree_put_bytes(call, "verdict", jtree_get_bytes(tool, "verdict")) &&
           jtree_put_bytes(call, "because", jtree_get_bytes(tool, "because"));
}

static void add_row(TextTable *t, json_object *server, json_object *tool) {
    json_object *rules =
        jtree_get_bool(tool, "allowed") ? jtree_member(tool, "rules", json_type_array) : NULL;
    AUTO_BUFFER Buffer because = {0};

    text_table_add(t, "%s", jtree_get_string(server, "name"));
    text_table_add(t, "%s%s%s", jtree_get_string(tool, "name"),
                   *jtree_get_string(tool, "listedAs") ? " as " : "",
                   jtree_get_string(tool, "listedAs"));
    text_table_add(t, "%s", jtree_get_bool(tool ?: server, "allowed") ? "yes" : "no");
    buffer_append(&because, jtree_get_bytes(tool ?: server, "rule"));
    if (!tool && *jtree_get_string(server, "usersEntry") && jtree_get_bool(server, "allowed"))
        buffer_printf(&because, "; the entry \"%s\" in users applies",
                      jtree_get_string(server, "usersEntry"));
    JTREE_FOREACH(name, rules)
        buffer_printf(&because, "%s%s", name_i > 0 ? ", " : "; each call must pass ",
                      json_object_get_string(name));
    text_table_add(t, "%s", buffer_string(&because));
}

static void print_rules(json_object *server) {
    json_object *rules = jtree_member(server, "rules", json_type_object);

    if (!rules || !jtree_get_bool(server, "allowed"))
        return;
    json_object_object_foreach(rules, name, rule)
        print_escaped("%s, %s: %s", jtree_get_string(server, "name"), name,
                      json_object_to_json_string_ext(rule, JSON_C_TO_STRING_SPACED |
                                                               JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void print_access(json_object *servers) {
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "TOOL", "ALLOWED", "BECAUSE", NULL});
    JTREE_FOREACH(server, servers) {
        add_row(&t, server, NULL);
        JTREE_FOREACH(tool, jtree_member(server, "tools", json_type_array))
            add_row(&t, server, tool);
    }
    text_table_print(&t);
    JTREE_FOREACH(server, servers)
        print_rules(server);
    JTREE_FOREACH(server, servers)
        if (jtree_get_bool(server, "allowed") &&
            MATCHES_ANY(jtree_get_string(server, "credentials"), "missing", "refused"))
            print_escaped("%s: no call works, since this user's credentials for it are %s",
                          jtree_get_string(server, "name"),
                          jtree_get_string(server, "credentials"));
        else if (*jtree_get_string(server, "toolsUnknown"))
            print_escaped("%s: its tools are not known: %s", jtree_get_string(server, "name"),
                          jtree_get_string(server, "toolsUnknown"));
}

static void describe_identity(const Arguments *arguments, json_object *identity, json_object *out) {
    jtree_put_text(out, "user", jtree_get_bytes(identity, "user"));
    jtree_put_lines(out, "claims", jtree_get_bytes(identity, "claims"));
    jtree_put_bool(out, "known", !*jtree_get_string(identity, "unknown"));
    jtree_put(out, "hubs", json_object_get(jtree_member(identity, "hubs", json_type_array)));
    if (*jtree_get_string(identity, "remark"))
        log_info("%s", jtree_get_string(identity, "remark"));
    if (*jtree_get_string(identity, "unknown"))
        log_line(has_claims() ? LOG_WARNING : LOG_ERR, "the user \"%s\" has no working login: %s",
                 arguments->operands[0], jtree_get_string(identity, "unknown"));
}

static void print_narrowed_tokens(json_object *tokens) {
    JTREE_FOREACH(token, tokens) {
        AUTO_BUFFER Buffer limits = {0};

        if (!*jtree_get_string(token, "limits"))
            continue;
        token_limits_explain(&limits, jtree_get_bytes(token, "limits"));
        print_escaped("token %s: it is narrowed, and opens less than this: %s",
                      jtree_get_string(token, "id"), buffer_string(&limits));
    }
}

static void print_hubs(json_object *hubs) {
    JTREE_FOREACH(hub, hubs)
        if (!jtree_get_bool(hub, "allowed"))
            print_escaped("hub %s: closed to this user (allow)", jtree_get_string(hub, "name"));
        else if (jtree_get_bool(hub, "limitsTools"))
            print_escaped("hub %s: its own \"tools\" may close more of these there",
                          jtree_get_string(hub, "name"));
}

static bool command_access(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *identity =
        instance_find(arguments, &instance) ? identify(&instance, arguments->operands[0]) : NULL;
    AUTO_JTREE json_object *request = request_for("access", identity);
    AUTO_STRV char **pools = NULL;

    if (!identity)
        return false;
    describe_identity(arguments, identity, out);

    json_object *servers = jtree_add_array(out, "servers");
    /* With --group or --scope, go on for an unknown user: show what those claims would allow. */
    if (!jtree_get_bool(out, "known") && !has_claims())
        return false;

    bool complete = instance_list_pools(&instance, &pools);
    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(&instance, *pool);
        AUTO_JTREE json_object *reply = control_command(&target, request);

        complete &= reply != NULL;
        JTREE_FOREACH(server, jtree_member(reply, "servers", json_type_array)) {
            if (options.server && strcmp(jtree_get_string(server, "name"), options.server) != 0)
                continue;
            jtree_put_text(server, "pool", slice_of(*pool));
            if (options.tool)
                complete &= try_call(identity, target, server, out);
            else
                add_tools(identity, target, server);
            json_object_object_del(server, "toolNames");
            json_object_object_del(server, "definitions");
            json_object_object_del(server, "needsHints");
            jtree_append(servers, json_object_get(server));
        }
    }
    if (options.server && jtree_length(servers) == 0) {
        if (complete)
            log_error("there is no server \"%s\"", options.server);
        return false;
    }

    json_object *call = jtree_member(out, "call", json_type_object);
    if (!arguments->json && *jtree_get_string(call, "verdict")) {
        print_escaped("%s: %s", jtree_get_string(call, "verdict"),
                      jtree_get_string(call, "because"));
    } else if (!arguments->json && !call) {
        print_access(servers);
        print_hubs(jtree_member(identity, "hubs", json_type_array));
    }
    if (!arguments->json)
        print_narrowed_tokens(jtree_member(identity, "tokens", json_type_array));
    return complete;
}

static const char *check_access(const Arguments *a) {
    Slice arguments = slice_trim(slice_of(options.arguments));

    if ((options.tool && !options.server) || (options.arguments && !options.tool))
        return "to try a call, give --server and --tool";
    return options.arguments && !(jtext_is_valid(arguments) && jtext_is_object(arguments))
               ? "--arguments takes a JSON object"
               : NULL;
}

static const CommandOption access_options[] = {
    {"group", OPTION_LIST, &options.groups, "GROUP",
     "suppose that the user is in this group; may be repeated"},
    {"scope", OPTION_LIST, &options.scopes, "SCOPE",
     "suppose that their token has this scope; may be repeated"},
    {"server", OPTION_TEXT, &options.server, "SERVER", "only this server"},
    {"tool", OPTION_TEXT, &options.tool, "TOOL", "try a call to this tool, without running it"},
    {"arguments", OPTION_TEXT, &options.arguments, "JSON", "that call's arguments"},
    {0},
};

const Command access_commands[] = {
    {"access", NULL, "USER", 1, 1, TAKES_COMMON, access_options,
     .summary = "Show what a user may use, and why",
     .details = "It starts those servers, to ask for their tools. With --tool it prints allow,\n"
                "ask or deny.\n",
     .check = check_access, .operate = command_access},
    {0},
};
