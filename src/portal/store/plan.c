#include "portal/store/plan.h"

#include "protocol/link/portal-link.h"
#include "schema/schemas.h"

Plan plan;

bool plan_set(json_object *all) {
    Url public;

    if (!url_parse(json_get_bytes(all, "publicUrl"), &public))
        return false;
    json_unref(&plan.all);
    plan.all = json_object_get(all);
    plan.generation = clock_now();
    plan.public_url = json_get_string(all, "publicUrl");
    plan.public = public;
    db_choose(&portal_schema, plan.state, json_get_bytes(all, "database").data);
    plan.oidc = json_member(all, "oidc", json_type_object);
    plan.servers = json_member(all, "servers", json_type_array);
    return true;
}

json_object *plan_find_server(const char *name) {
    JSON_FOREACH(server, plan.servers)
        if (strcmp(json_get_string(server, "name"), name) == 0)
            return server;
    return NULL;
}

const char *plan_follow_link(const char *login) {
    return json_get_bytes(json_member(plan.all, "links", json_type_object), login).data ?: login;
}

const char *plan_url_of(const char *path) {
    return scratch_printf("%s" PORTAL_PATH "%s", plan.public_url, path);
}

const char *plan_path_of(const char *path) {
    return scratch_printf("%.*s" PORTAL_PATH "%s", SLICE_ARGS(plan.public.path), path);
}
