#include "pool/daemon/access-command.h"

#include "lib/auth/switches.h"
#include "lib/config/ruling.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "pool/core/access.h"
#include "pool/daemon/pool-daemon.h"
#include "pool/service/personal.h"
#include "pool/service/pinning.h"

typedef struct AccessQuestion {
    Service *service;
    Caller caller;
    Slice definitions, arguments; /* either may be absent */
} AccessQuestion;

static ToolHint hint_of(const AccessQuestion *q, const char *name) {
    for (Slice rest = q->definitions.data ? jtext_items(q->definitions) : SLICE_NONE, tool;
         (tool = jtext_take_token(&rest)).data;)
        if (jtext_string_is(jtext_find(tool, "name"), slice_of(name)))
            return tool_hint_of(tool);
    return TOOL_IS_DESTRUCTIVE;
}

static void list_rules_for(const CallRules *rules, const RuledCall *call, json_object *out) {
    json_object *names = jtree_add_array(out, "rules");
    NameForms storage;
    const NameForms *name = ruled_name_read(call->tool, &storage) ? &storage : NULL;

    for (const CallRule *rule = rules->all; rule < rules->all + rules->count; rule++)
        if (rule_is_for_caller(rule, call->caller) &&
            rule_is_for_tool(rule, name, call->listed_as, call->hint))
            jtree_append(names, json_object_new_string(rule->name));
}

static void try_call(const ServerConfig *config, const RuledCall *call, json_object *out) {
    static const char *const verdicts[] = {"allow", "ask", "deny"};
    CLEANUP(ruling_clear) Ruling ruling = {0};
    AUTO_BUFFER Buffer why = {0}, reason = {0};

    if (!jtree_get_bool(out, "allowed")) {
        ruling.effect = RULE_DENIES;
        buffer_append(&why, jtree_get_bytes(out, "rule"));
    } else if (config->mask.is_on && mask_marker_is_in(call->arguments)) {
        ruling.effect = RULE_DENIES;
        buffer_printf(&why, MARKER_CAUSE);
    } else
        rules_judge(&config->rules, call, &ruling);
    if (ruling.rule) {
        ruling_write_reason(&reason, &ruling, call->caller->user);
        buffer_printf(&why, "%s%s%s", ruling.rule->name, reason.size > 0 ? ": " : "",
                      buffer_string(&reason));
    }
    jtree_put_text(out, "verdict", slice_of(verdicts[ruling.effect]));
    jtree_put_text(out, "because", why.size > 0 ? buffer_slice(&why) : SLICE("no rule applies"));
}

static void explain_tool(const AccessQuestion *q, const char *tool, json_object *out) {
    const ServerConfig *config = &service_server(q->service)->config;
    AUTO_BUFFER Buffer name = {0};

    access_explain_tool(&config->access, &q->caller, tool, out);
    if (jtree_get_bool(out, "allowed") && pinning_withholds(q->service, tool)) {
        jtree_put_bool(out, "allowed", false);
        jtree_put_text(out, "rule", SLICE("it is withheld (pin)"));
    }
    if (jtree_get_bool(out, "allowed") &&
        switches_close_tool(switches_find(q->caller.claims, config->name), slice_of(tool))) {
        jtree_put_bool(out, "allowed", false);
        jtree_put_text(out, "rule", SLICE("they have switched it off"));
    }
    jwrite_string(&name, tool);

    const Rename *rename = renames_find(&config->renames, buffer_slice(&name));
    RuledCall call = {&q->caller, buffer_slice(&name), rename ? rename->name : NULL, q->arguments};
    if (call.listed_as)
        jtree_put_text(out, "listedAs", slice_of(call.listed_as));
    call.hint = config->rules.has_hints ? hint_of(q, tool) : TOOL_IS_DESTRUCTIVE;
    if (config->rules.count > 0)
        list_rules_for(&config->rules, &call, out);
    if (q->arguments.data)
        try_call(config, &call, out);
}

static void explain_server(Service *service, const Caller *caller, json_object *out) {
    const ServerConfig *config = &service_server(service)->config;
    json_object *rules = config->rules.count > 0 ? jtree_add_object(out, "rules") : NULL;

    jtree_put_text(out, "name", slice_of(config->name));
    access_explain_server(&config->access, caller, out);
    if (access_has_portal_credentials(&config->access))
        service_explain_credentials(service, caller, out);
    for (size_t i = 0; i < config->rules.count; i++)
        if (rule_is_for_caller(&config->rules.all[i], caller))
            jtree_put(rules, config->rules.all[i].name,
                      json_object_get(config->rules.all[i].written));
    if (config->rules.has_hints)
        jtree_put_bool(out, "needsHints", true);
}

/* For the portal, which must start no process to learn the tools. */
static void explain_known_tools(Service *service, const Caller *caller, json_object *out) {
    Slice rest = jtree_get_bool(out, "allowed") ? service_known_tools(service, caller) : SLICE_NONE;
    json_object *tools = rest.data ? jtree_add_array(out, "tools") : NULL;

    for (Slice tool; (tool = jtext_take_token(&rest)).data;) {
        AUTO_FREE char *name = jtext_string_dup(jtext_find(tool, "name"));
        AUTO_BUFFER Buffer definition = {0};

        jwrite_to(&definition, J_ARRAY(NULL, J_RAW(NULL, tool)));
        if (name && !definition.failed)
            explain_tool(&(AccessQuestion){service, *caller, buffer_slice(&definition)}, name,
                         jtree_add_object(tools, NULL));
    }
}

/* The request may name a tool as clients see it. */
static const char *own_name_of(Service *service, const char *given) {
    AUTO_BUFFER Buffer name = {0};

    jwrite_string(&name, given);

    const Rename *rename =
        renames_find_new(&service_server(service)->config.renames, buffer_slice(&name));
    return rename ? rename->tool : given;
}

const char *access_command(void *daemon, json_object *request, json_object *reply,
                           ControlCall *call) {
    Services *services = ((PoolDaemon *)daemon)->services;
    AccessQuestion q = {
        services_find(services, jtree_get_bytes(request, "server")),
        {.user = jtree_get_bytes(request, "user"), .claims = jtree_get_bytes(request, "claims")},
        jtree_get_bytes(request, "definitions"),
        jtree_get_bytes(request, "arguments")};
    json_object *list = jtree_add_array(reply, q.service ? "tools" : "servers");

    if ((q.arguments.data && !jtext_is_valid(q.arguments)) ||
        (q.definitions.data && !jtext_is_valid(q.definitions)))
        return "it has been given no valid JSON";
    JTREE_FOREACH(tool, q.service ? jtree_member(request, "tools", json_type_array) : NULL)
        explain_tool(&q,
                     q.arguments.data ? own_name_of(q.service, json_object_get_string(tool))
                                      : json_object_get_string(tool),
                     jtree_add_object(list, NULL));
    for (Service *s = NULL; !q.service && (s = services_next(services, s));)
        if (!service_server(s)->unlisted) {
            json_object *server = jtree_add_object(list, NULL);

            explain_server(s, &q.caller, server);
            if (jtree_get_bool(request, "withKnownTools"))
                explain_known_tools(s, &q.caller, server);
        }
    return NULL;
}
