#include "portal/publish/removal.h"

#include "base/log.h"
#include "control/control.h"
#include "job/scratch.h"
#include "portal/publish/pools.h"

static json_object *folders;

json_object *removal_list_folders(void) {
    return folders = folders ?: json_object_new_array();
}

static bool take_folders(json_object *page, const char *pool, void *user) {
    JSON_FOREACH(folder, json_member(page, "folders", json_type_array)) {
        log_info("files of %s are now in %s", (const char *)user, json_object_get_string(folder));
        json_append(removal_list_folders(), json_object_get(folder));
    }
    return true;
}

static json_object *request_about(const char *command, json_object *change) {
    json_object *request = pool_request(command);

    json_put_string(request, "user", json_get_string(change, "name"));
    json_put_int(request, "removed", json_get_int(change, "removed"));
    json_put_int(request, "since", json_get_int(change, "removed_before"));
    return request;
}

bool removal_carry_out(json_object *change) {
    const char *user = json_get_string(change, "name");
    bool is_done = true;

    JSON_FOREACH(pool, pools_list(true))
        if (!pool_page_through(json_object_get_string(pool), request_about("kill", change),
                               take_folders, (void *)user)) {
            log_warning("pool %s has yet to act on the removal of %s", json_object_get_string(pool),
                        user);
            is_done = false;
        }
    return !*json_get_string(pool_ask(TELEMETRY_NAME, request_about("usage", change)), "error") &&
           is_done;
}
