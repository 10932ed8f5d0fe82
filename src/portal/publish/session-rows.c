#include "portal/publish/session-rows.h"

#include "lib/contract/control.h"
#include "portal/publish/pools.h"

typedef struct Collection {
    const char *user;
    json_object *rows;
    json_object *hub_rows;  /* by the server and the session of each member */
    json_object *processes; /* by pid, for the pool that is being read */
} Collection;

static const char *member_key(json_object *session) {
    return scratch_printf("%s %s", jtree_get_string(session, "session"),
                          jtree_get_string(session, "server"));
}

static void add_row(Collection *c, json_object *row, const char *pool) {
    jtree_put_string(row, "pool", pool);
    jtree_put_bool(row, "isHub", strcmp(pool, HUB_NAME) == 0);
    jtree_add_array(row, "pids");
    jtree_add_array(row, "servers");
    jtree_append(c->rows, json_object_get(row));
}

/* `part` is a pool's session or a process, and may be the row itself. */
static void add_part(json_object *row, json_object *part, json_object *process) {
    if (jtree_get_int(process, "pid") > 0)
        jtree_append(jtree_member(row, "pids", json_type_array),
                     json_object_new_int64(jtree_get_int(process, "pid")));
    if (row != process)
        jtree_put_int(row, "memoryBytes",
                      jtree_get_int(row, "memoryBytes") + jtree_get_int(process, "memoryBytes"));
    if (row != process && jtree_get_int(process, "clients") > 1)
        jtree_put_bool(row, "sharesProcess", true);
    if (row == part)
        return;
    jtree_append(jtree_member(row, "servers", json_type_array),
                 json_object_new_string(jtree_get_string(part, "server")));
    if (jtree_get_double(part, "toolSeconds") > jtree_get_double(row, "toolSeconds")) {
        jtree_put_string(row, "tool",
                         scratch_printf("%s of %s", jtree_get_string(part, "tool"),
                                        jtree_get_string(part, "server")));
        jtree_share(row, "toolSeconds", json_object_object_get(part, "toolSeconds"));
    }
}

static void take_process(Collection *c, json_object *process, const char *pool) {
    if (jtree_get_int(process, "pid") == 0)
        return;
    jtree_share(c->processes, scratch_number(jtree_get_int(process, "pid")), process);
    if ((jtree_get_bool(process, "stateless") || jtree_get_int(process, "clients") == 0) &&
        (!*c->user || strcmp(c->user, jtree_get_string(process, "user")) == 0)) {
        add_row(c, process, pool);
        add_part(process, process, process);
    }
}

static void take_session(Collection *c, json_object *session, const char *pool) {
    json_object *row = jtree_member(c->hub_rows, member_key(session), json_type_object);

    if (!row)
        add_row(c, row = session, pool);
    JTREE_FOREACH(member, jtree_member(session, "members", json_type_array))
        jtree_share(c->hub_rows, member_key(member), row);
    add_part(row, session,
             jtree_member(c->processes, scratch_number(jtree_get_int(session, "pid")),
                          json_type_object));
}

static bool take_page(json_object *page, const char *pool, void *collection) {
    JTREE_FOREACH(process, jtree_member(page, "processes", json_type_array))
        take_process(collection, process, pool);
    /* A stateless call has no id, and shows in the row of its process. */
    JTREE_FOREACH(session, jtree_member(page, "sessions", json_type_array))
        if (*jtree_get_string(session, "session"))
            take_session(collection, session, pool);
    return true;
}

json_object *session_rows_collect(const char *user, bool *is_complete) {
    Collection c = {user, scratch_json(json_object_new_array()), scratch_object(),
                    scratch_object()};
    json_object *request = pool_request("sessions");

    jtree_put_string(request, "user", user);
    jtree_put_bool(request, "detailed", true);
    *is_complete &= pool_page_through(HUB_NAME, request, take_page, &c);
    JTREE_FOREACH(pool, pools_list(false)) {
        c.processes = scratch_object();
        *is_complete &= pool_page_through(json_object_get_string(pool), request, take_page, &c);
    }
    return c.rows;
}
