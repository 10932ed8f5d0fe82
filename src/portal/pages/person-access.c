#include "portal/pages/person-access.h"

#include "lib/auth/switches.h"
#include "portal/publish/pools.h"
#include "portal/store/people.h"
#include "portal/store/switched-off.h"

/* Lists the tools that are closed, or whose calls must pass a rule. */
static void summarize_tools(json_object *server) {
    json_object *tools = jtree_member(server, "tools", json_type_array),
                *special = jtree_add_array(server, "special");
    int64_t n_open = 0;

    JTREE_FOREACH(tool, tools) {
        json_object *rules = jtree_member(tool, "rules", json_type_array);

        n_open += jtree_get_bool(tool, "allowed");
        jtree_share(tool, "passes", rules ?: scratch_json(json_object_new_array()));
        if (!jtree_get_bool(tool, "allowed") || jtree_length(rules) > 0)
            jtree_append(special, json_object_get(tool));
    }
    jtree_put_int(server, "toolCount", (int64_t)jtree_length(tools));
    jtree_put_int(server, "openCount", n_open);
    jtree_put_bool(server, "hasSpecial", jtree_length(special) > 0);
}

static void list_rules(json_object *server) {
    json_object *rules = jtree_member(server, "rules", json_type_object),
                *lines = jtree_add_array(server, "ruleLines");

    if (!rules)
        return;
    json_object_object_foreach(rules, name, rule) jtree_append(
        lines, json_object_new_string(scratch_printf("%s: %s", name, scratch_json_text(rule))));
    if (jtree_length(lines) > 0)
        jtree_put_bool(server, "hasSpecial", true);
}

void person_access_describe(json_object *data, json_object *person, json_object *identity) {
    json_object *request = pool_request("access"), *open = jtree_add_array(data, "openServers"),
                *closed = jtree_add_array(data, "closedServers");
    const char *name = jtree_get_string(person, "name"),
               *claims =
                   *jtree_get_string(identity, "unknown") || *jtree_get_string(identity, "error")
                       ? scratch_printf("%s%s", person_claims(person), switched_off_claims(name))
                       : jtree_get_string(identity, "claims");

    jtree_put_string(request, "user", name);
    jtree_put_string(request, "claims", claims);
    jtree_put_bool(request, "withKnownTools", true);
    JTREE_FOREACH(pool, pools_list(false)) {
        json_object *reply = pool_ask(json_object_get_string(pool), request);

        if (*jtree_get_string(reply, "error"))
            jtree_put_bool(data, "isIncomplete", true);
        JTREE_FOREACH(server, jtree_member(reply, "servers", json_type_array)) {
            const char *credentials = jtree_get_string(server, "credentials");

            summarize_tools(server);
            list_rules(server);
            jtree_put_bool(server, "isOff",
                           switches_close_server(
                               switches_find(slice_of(claims), jtree_get_string(server, "name"))));
            jtree_put_string(server, "trouble",
                             strcmp(credentials, "given") != 0 ? credentials : "");
            jtree_append(jtree_get_bool(server, "allowed") ? open : closed,
                         json_object_get(server));
        }
    }
    jtree_put_int(data, "openTotal", (int64_t)jtree_length(open));
    jtree_put_int(data, "closedTotal", (int64_t)jtree_length(closed));
    jtree_put_string(data, "noLogin", jtree_get_string(identity, "unknown"));
    jtree_share(data, "hubs", jtree_member(identity, "hubs", json_type_array));
}
