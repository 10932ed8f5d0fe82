#include "pool/service/personal.h"

#include "base/strv.h"
#include "pool/service/service-private.h"
#include "protocol/json/json-text.h"
#include "protocol/link/connect-link.h"

#define TOOLS_SHOWN_MAX 500
#define DESCRIPTION_SHOWN_MAX 400

/* With no token, the process hears that there will be none. */
static void pass_on_token(Placement *p, const char *token) {
    AUTO_BUFFER Buffer assignment = {0}, line = {0};

    buffer_printf(&assignment, CONNECT_TOKEN "=%s", token ?: "");
    buffer_printf(&line, CONNECT_NEW_TOKEN "%s", token ?: "");
    if (assignment.failed || line.failed || strv_env_put(&p->credentials.env, assignment.data) < 0)
        return;

    Rope rope = rope_of(buffer_slice(&line), NULL);
    LIST_FOREACH(Worker, w, &p->workers, node)
        process_write(w->process, &rope);
}

static void update_placements(Service *service) {
    LIST_FOREACH(Placement, p, &service->placements, node) {
        const Belongings *b = belongings_find(&service->server.belongings, &p->credentials.owner);

        if (b && b->has_new_token && !p->credentials.is_lacking)
            pass_on_token(p, b->token);
        if (b && b->has_changed)
            placement_retire(p, "Connection closed: the caller's credentials have changed");
    }
}

static bool has_changed_for(Service *service, Slice user) {
    Digest owner = digest_of(user);
    const Belongings *b = belongings_find(&service->server.belongings, &owner);

    return b && b->has_changed;
}

static void tell_clients(Service *service, json_object *people, bool is_all) {
    for (size_t i = 0; i < ELEMENTSOF(service->sessions); i++)
        LIST_FOREACH(PoolSession, s, &service->sessions[i].all, node)
            if (has_changed_for(service, session_caller(s->session).user)) {
                list_change_tell_session(s, LISTS_ALL);
                stand_in_end(s);
            }

    if (is_all)
        list_change_tell_hub(service, LISTS_ALL, SLICE_NONE);
    JSON_FOREACH(person, is_all ? NULL : people)
        if (has_changed_for(service, json_get_bytes(person, "user")))
            list_change_tell_hub(service, LISTS_ALL, json_get_bytes(person, "user"));
}

int service_take_credentials(Service *service, json_object *people, bool is_all) {
    BelongingsSet *set = &service->server.belongings;
    int r = belongings_update(set, people, is_all);
    bool has_changed = false;

    LIST_FOREACH(Belongings, b, &set->all, node)
        has_changed |= b->has_changed;
    update_placements(service);
    if (has_changed)
        tell_clients(service, people, is_all);
    belongings_settle(set);
    return r;
}

static void describe_tool(const Server *server, Slice tool, json_object *out) {
    const Rename *rename =
        renames_find(&server->config.renames, json_find(tool, "name")) ?: &(Rename){0};
    AUTO_FREE char *name = json_string_dup(json_find(tool, "name")),
                   *description = json_string_dup(json_find(tool, "description"));

    json_put_bytes(out, "name", slice_of(rename->name ?: name ?: ""));
    json_put_bytes(out, "description", slice_head(slice_of(rename->description ?: description ?: ""), DESCRIPTION_SHOWN_MAX));
    json_put_bool(out, "isWithheld",
                  name && pinning_withholds(CONTAINER_OF(server, Service, server), name));
}

void service_describe_for(Service *service, const Caller *caller, json_object *out) {
    const AccessConfig *access = &service->server.config.access;
    ItemRules rules = access_rules_for(access, caller, LIST_TOOLS);
    CLEANUP(credentials_clear) Credentials c = {0};

    /* What depends on a request's headers cannot be known here. */
    bool is_known = access_credentials(access, caller, &c) == 0;
    belongings_lend(&service->server.belongings, &service->server.config, caller->user, &c);
    credentials_finish(&c, caller, server_config_has_user_folders(&service->server.config));
    json_put_bool(out, "isLacking", c.is_lacking);

    Slice rest =
        json_items(json_find(is_known ? lazy_find_tools(service, &c) : SLICE_NONE, "tools"));
    json_object *tools = rest.data ? json_add_array(out, "tools") : NULL;
    for (Slice tool; json_length(tools) < TOOLS_SHOWN_MAX && (tool = json_take_token(&rest)).data;)
        if (item_rules_allow_item(&rules, LIST_TOOLS, tool))
            describe_tool(&service->server, tool, json_add_object(tools, NULL));
}
