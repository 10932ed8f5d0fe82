#include "portal/pages/admin-relay.h"

#include "base/log.h"
#include "control/survey.h"
#include "portal/http/browser.h"
#include "portal/publish/pools.h"
#include "portal/store/vault.h"
#include "protocol/mcp/tool-difference.h"

#define SESSIONS_SHOWN_MAX 500

static json_object *survey(void) {
    json_object *pools = scratch_json(json_object_new_array());

    JSON_FOREACH(name, pools_list(false)) {
        json_object *pool = pool_ask(json_object_get_string(name), pool_request("status"));

        json_share(pool, "name", name);
        json_put_bytes(pool, "problem", json_get_bytes(pool, "error"));
        json_append(pools, json_object_get(pool));
    }
    return pools;
}

void admin_servers_show(Visit *v) {
    json_object *pools = survey();

    JSON_FOREACH(pool, pools)
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array))
            json_put_int(server, "errorCount", survey_count_errors(server));
    json_share(v->data, "pools", pools);
    json_put_string(v->data, "keyProblem", json_length(plan.servers) > 0 ? vault_problem() : NULL);
    visit_page(v, 200, "admin-servers", "Servers");
}

static bool take_sessions(json_object *page, const char *pool, void *data) {
    json_object *all = json_member(data, "sessions", json_type_array);
    ShortText text;

    JSON_FOREACH(session, json_member(page, "sessions", json_type_array)) {
        if (json_length(all) == SESSIONS_SHOWN_MAX) {
            json_put_int(data, "cutAt", SESSIONS_SHOWN_MAX);
            return false;
        }
        json_put_string(session, "pool", pool);
        json_put_string(session, "idle",
                        survey_format_age(json_get_double(session, "idleSeconds"), &text));
        json_append(all, json_object_get(session));
    }
    return true;
}

void admin_sessions_show(Visit *v) {
    json_object *request = pool_request("sessions"),
                *sessions = json_add_array(v->data, "sessions");

    json_put_string(request, "user", visit_query(v, "user"));
    json_put_string(v->data, "wanted", visit_query(v, "user"));
    JSON_FOREACH(pool, pools_list(true))
        if (!pool_page_through(json_object_get_string(pool), request, take_sessions, v->data))
            json_put_bool(v->data, "isIncomplete", true);
    json_put_bool(v->data, "hasSessions", json_length(sessions) > 0);
    visit_page(v, 200, "admin-sessions", "Sessions");
}

/* The name becomes part of a path, so it must be one of ours. If it is not, this answers. */
static const char *take_pool(Visit *v) {
    JSON_FOREACH(pool, pools_list(true))
        if (strcmp(json_object_get_string(pool), visit_field(v, "pool")) == 0)
            return json_object_get_string(pool);
    visit_refuse(v, 404, "There is no such pool", "It may have been removed.");
    return NULL;
}

static bool count_ended(json_object *page, const char *pool, void *count) {
    *(int64_t *)count += json_get_int(page, "sessions");
    return true;
}

void admin_sessions_end(Visit *v) {
    int64_t count = 0;
    json_object *request = pool_request("kill");
    const char *pool = take_pool(v);

    json_put_string(request, "session", visit_field(v, "session"));
    if (!pool)
        return;
    log_info("%s ends session %.12s", browser_user(v), visit_field(v, "session"));
    if (pool_page_through(pool, request, count_ended, &count))
        browser_go(v, count > 0 ? "/admin/sessions?done=ended" : "/admin/sessions?done=over");
    else
        visit_refuse(v, 503, "The session has not been ended",
                     "Its pool has refused, or does not answer.");
}

static json_object *ask_for_withheld(const char *pool, const char *server) {
    json_object *request = pool_request("withheld");

    json_put_string(request, "server", server);
    return json_member(pool_ask(pool, request), "withheld", json_type_array);
}

static void add_withheld(json_object *all, const char *pool, const char *server) {
    JSON_FOREACH(tool, ask_for_withheld(pool, server)) {
        json_put_string(tool, "pool", pool);
        json_put_string(tool, "server", server);
        json_put_string(tool, "hash", scratch_hash(json_get_string(tool, "definition")));
        tool_difference_find(json_get_bytes(tool, "approved"), json_get_bytes(tool, "definition"),
                             json_add_array(tool, "difference"));
        json_append(all, json_object_get(tool));
    }
}

void admin_tools_show(Visit *v) {
    json_object *all = json_add_array(v->data, "withheld");

    JSON_FOREACH(pool, survey()) {
        if (*json_get_string(pool, "problem"))
            json_put_bool(v->data, "isIncomplete", true);
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array))
            if (json_get_int(server, "withheldTools") > 0)
                add_withheld(all, json_get_string(pool, "name"), json_get_string(server, "name"));
    }
    visit_page(v, 200, "admin-tools", "Withheld tools");
}

static const char *find_shown(json_object *withheld, const char *hash) {
    const char *name = NULL;

    JSON_FOREACH(tool, withheld)
        if (strcmp(scratch_hash(json_get_string(tool, "definition")), hash) == 0)
            name = json_get_string(tool, "name");
    return name;
}

void admin_tools_approve(Visit *v) {
    const char *pool = take_pool(v), *server = visit_field(v, "server");
    const char *tool =
        pool ? find_shown(ask_for_withheld(pool, server), visit_field(v, "hash")) : NULL;
    json_object *request = pool_request("approve");

    if (!pool)
        return;
    json_put_string(request, "server", server);
    json_put_string(request, "tool", tool);
    json_put_string(request, "hash", visit_field(v, "hash"));

    const char *failure =
        tool ? json_get_string(pool_ask(pool, request), "error")
             : "it has changed again since you saw it, or has been approved already";
    if (*failure) {
        visit_refuse(v, 409, "The tool is not approved", "It is not, since %s.", failure);
        return;
    }
    log_info("%s has approved the tool \"%s\" of server \"%s\"", browser_user(v), tool, server);
    browser_go(v, "/admin/tools?done=approved");
}
