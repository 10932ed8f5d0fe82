#include "portal/publish/survey.h"

#include "lib/control/pool-status.h"
#include "portal/publish/pools.h"

static void add_trouble(json_object *survey, const char *pool, const char *text) {
    json_object *trouble =
        *text ? jtree_add_object(jtree_member(survey, "troubles", json_type_array), NULL) : NULL;

    jtree_put_string(trouble, "pool", pool);
    jtree_put_string(trouble, "text", text);
}

json_object *survey_take(bool with_errors) {
    json_object *survey = scratch_object(), *request = pool_request("status"),
                *servers = jtree_add_array(survey, "servers");

    jtree_add_array(survey, "troubles");
    jtree_put_bool(request, "withErrors", with_errors);
    JTREE_FOREACH(item, pools_list(false)) {
        const char *name = json_object_get_string(item);
        json_object *pool = pool_ask(name, request);

        if (*jtree_get_string(pool, "error"))
            jtree_put_bool(survey, "isIncomplete", true);
        add_trouble(survey, name, jtree_get_string(pool, "error"));
        add_trouble(survey, name, jtree_get_string(pool, "problem"));
        if (jtree_get_bool(pool, "outdated"))
            add_trouble(survey, name, "it runs code from before an upgrade, until it is restarted");
        JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array)) {
            json_object *package = jtree_member(server, "package", json_type_object);

            jtree_put_string(server, "pool", name);
            jtree_put_int(server, "errorCount", pool_status_count_errors(server));
            jtree_put_string(server, "version", jtree_get_string(package, "version"));
            jtree_put_string(server, "newer", jtree_get_string(package, "newer"));
            jtree_append(servers, json_object_get(server));
        }
    }
    JTREE_FOREACH(pool, jtree_member(portal_settings.all, "leftOut", json_type_array))
        add_trouble(survey, json_object_get_string(pool),
                    "its file has a mistake, which 'mcp-relay check' shows, so it is left out");
    return survey;
}

json_object *survey_find(json_object *survey, const char *name) {
    JTREE_FOREACH(server, jtree_member(survey, "servers", json_type_array))
        if (strcmp(jtree_get_string(server, "name"), name) == 0)
            return server;
    return NULL;
}
