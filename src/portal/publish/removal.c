#include "portal/publish/removal.h"

#include "lib/base/log.h"
#include "lib/control/control.h"
#include "lib/job/scratch.h"
#include "portal/publish/pools.h"

static json_object *dirs;

json_object *removal_list_dirs(void) {
    return dirs = dirs ?: json_object_new_array();
}

static bool take_dirs(json_object *page, const char *pool, void *user) {
    JTREE_FOREACH(dir, jtree_member(page, "folders", json_type_array)) {
        log_info("files of %s are now in %s", (const char *)user, json_object_get_string(dir));
        jtree_append(removal_list_dirs(), json_object_get(dir));
    }
    return true;
}

static json_object *request_about(const char *command, json_object *change) {
    json_object *request = pool_request(command);

    jtree_put_string(request, "user", jtree_get_string(change, "name"));
    jtree_put_int(request, "removed", jtree_get_int(change, "removed"));
    jtree_put_int(request, "since", jtree_get_int(change, "removed_before"));
    return request;
}

static bool kill_in_pools(json_object *request, const char *event) {
    const char *user = jtree_get_string(request, "user");
    bool is_done = true;

    JTREE_FOREACH(pool, pools_list(true))
        if (!pool_page_through(json_object_get_string(pool), request, take_dirs, (void *)user)) {
            log_warning("pool %s has yet to act on the %s of %s", json_object_get_string(pool),
                        event, user);
            is_done = false;
        }
    return is_done;
}

bool removal_carry_out(json_object *change) {
    bool is_done = kill_in_pools(request_about("kill", change), "removal");

    for (const char *const *store = (const char *[]){"usage", "approvals", NULL}; *store; store++)
        is_done &=
            !*jtree_get_string(pool_ask(TELEMETRY_NAME, request_about(*store, change)), "error");
    return is_done;
}

bool suspension_carry_out(const char *user) {
    json_object *request = pool_request("kill");

    jtree_put_string(request, "user", user);
    return kill_in_pools(request, "suspension");
}
