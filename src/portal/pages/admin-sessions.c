#include "portal/pages/admin-sessions.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/control/pool-status.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/http/list-page.h"
#include "portal/publish/pools.h"
#include "portal/publish/session-rows.h"
#include "portal/store/people.h"

#define SUMMARY_ROWS 10

static json_object *collect(PortalRequest *req, const char *user) {
    bool is_complete = true;
    json_object *rows = session_rows_collect(user, &is_complete);

    if (!is_complete)
        jtree_put_bool(req->data, "isIncomplete", true);
    people_add_names(rows);
    return rows;
}

static void put_age(json_object *row, const char *key, const char *seconds) {
    if (json_object_object_get(row, seconds))
        jtree_put_string(row, key, format_age(jtree_get_double(row, seconds), &(ShortText){0}));
}

static void describe(json_object *row) {
    int64_t bytes = jtree_get_int(row, "memoryBytes");

    put_age(row, "age", "ageSeconds");
    put_age(row, "idle", "idleSeconds");
    put_age(row, "toolAge", "toolSeconds");
    jtree_put_string(row, "memory", bytes > 0 ? format_size(bytes, &(ShortText){0}) : "");
}

static bool uses_server(json_object *row, const char *server) {
    JTREE_FOREACH(member, jtree_member(row, "servers", json_type_array))
        if (strcmp(json_object_get_string(member), server) == 0)
            return true;
    return !*server || strcmp(jtree_get_string(row, "server"), server) == 0;
}

void admin_sessions_show(PortalRequest *req) {
    static const Column columns[] = {{"Person", "shownName"},
                                     {"Server", "server"},
                                     {"Running", "toolSeconds", true},
                                     {"Process", "firstPid"},
                                     {"Memory", "memoryBytes", true},
                                     {"Age", "ageSeconds", true},
                                     {"Idle", "idleSeconds", true},
                                     {"Action"},
                                     {0}};
    const char *user = portal_request_query(req, "user"),
               *server = portal_request_query(req, "server");
    json_object *rows = scratch_json(json_object_new_array());

    JTREE_FOREACH(row, collect(req, user))
        if (uses_server(row, server)) {
            jtree_share(row, "firstPid",
                        json_object_array_get_idx(json_object_object_get(row, "pids"), 0));
            jtree_append(rows, json_object_get(row));
        }
    rows =
        list_page_show(req, rows,
                       &(ListPage){columns,
                                   (char *[]){"user", "shownName", "email", "server", "servers",
                                              "client", "address", "tool", "pids", "session", NULL},
                                   "A person, server, app or tool"});
    JTREE_FOREACH(row, rows)
        describe(row);
    jtree_share(req->data, "sessions", rows);
    jtree_put_string(req->data, "wanted", *user ? person_label(user) : server);
    portal_request_page(req, 200, "admin-sessions", "Sessions");
}

void admin_sessions_summarize(PortalRequest *req, const char *user) {
    json_object *rows = collect(req, user), *shown = jtree_add_array(req->data, "sessions");

    JTREE_FOREACH(row, rows)
        if (row_i < SUMMARY_ROWS) {
            describe(row);
            jtree_append(shown, json_object_get(row));
        }
    jtree_put_int(req->data, "sessionCount", (int64_t)jtree_length(rows));
}

static bool count_ended(json_object *page, const char *pool, void *count) {
    *(int64_t *)count += jtree_get_int(page, "sessions") + jtree_get_int(page, "processes");
    return true;
}

void admin_sessions_end(PortalRequest *req) {
    const char *pool = portal_request_field(req, "pool"), *user = portal_request_field(req, "user"),
               *server = portal_request_field(req, "server"),
               *session = portal_request_field(req, "session");
    json_object *request = pool_request("kill");
    uint64_t pid = 0;
    int64_t count = 0;

    if (!*session && decimal_parse(slice_of(portal_request_field(req, "pid")), &pid))
        jtree_put_int(request, "pid", (int64_t)MIN(pid, INT32_MAX));
    jtree_put_string(request, "server", server);
    jtree_put_string(request, "session", session);

    const char *what = *session
                           ? scratch_printf("session of %s with %s", person_label(user), server)
                           : scratch_printf("process %ju of %s", (uintmax_t)pid, server);
    if (!pools_have(pool))
        portal_request_refuse(req, 404, "There is no such pool", "It may have been removed.");
    if (req->has_answered ||
        !form_confirm(req, scratch_printf("End the %s?", what), "End it",
                      "Its running calls fail, and what the server has kept in memory for it is "
                      "lost. The app can begin again at once."))
        return;
    log_info("%s ends %s %.12s", browser_user(req), *session ? "session" : "process",
             *session ? session : scratch_number((int64_t)pid));
    if (pool_page_through(pool, request, count_ended, &count))
        form_finish(req, NULL, true,
                    scratch_printf("The %s %s.", what,
                                   count > 0  ? "has ended"
                                   : *session ? "had ended already"
                                              : "had ended already, or has got a session"));
    else
        portal_request_refuse(req, 503, "It has not been ended",
                              "Its pool has refused, or does not answer.");
}
