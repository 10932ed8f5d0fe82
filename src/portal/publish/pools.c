#include "portal/publish/pools.h"

#include <errno.h>

#include "lib/base/log.h"
#include "lib/control/control.h"
#include "lib/db/db.h"

#define POOL_REPLY_TIMEOUT (2 * SECOND)
#define TRIAL_TIME (20 * SECOND)

json_object *pool_request(const char *command) {
    return scratch_json(control_request(command));
}

json_object *pool_ask(const char *pool, json_object *request) {
    return pool_ask_within(pool, request, POOL_REPLY_TIMEOUT);
}

json_object *pool_ask_within(const char *pool, json_object *request, usec_t timeout) {
    json_object *reply = NULL;

    if (timeout > POOL_REPLY_TIMEOUT)
        db_yield();

    int r =
        control_ask(&(ControlTarget){portal_settings.runtime, PORTAL_DIR, pool, .timeout = timeout},
                    request, &reply);

    if (r < 0)
        jtree_put_string(reply = json_object_new_object(), "error",
                         r == -ENOENT
                             ? "it is stopped"
                             : scratch_printf("it does not answer: %s", control_explain(r)));
    return scratch_json(reply);
}

void pool_try_credentials(json_object *server, const char *user, bool wait) {
    json_object *request = pool_request("try");

    jtree_put_string(request, "server", jtree_get_string(server, "name"));
    jtree_put_string(request, "user", user);
    jtree_put_bool(request, "wait", wait);
    pool_ask_within(jtree_get_string(server, "pool"), request,
                    wait ? TRIAL_TIME : POOL_REPLY_TIMEOUT);
}

json_object *pools_list(bool with_hub) {
    json_object *names = scratch_json(json_object_new_array());

    JTREE_FOREACH(name, jtree_member(portal_settings.all, "pools", json_type_array))
        jtree_append(names, json_object_get(name));
    if (with_hub)
        jtree_append(names, json_object_new_string(HUB_NAME));
    return names;
}

bool pools_have(const char *name) {
    JTREE_FOREACH(pool, pools_list(true))
        if (strcmp(json_object_get_string(pool), name) == 0)
            return true;
    return false;
}

json_object *front_identify(const char *user) {
    json_object *request = pool_request("identify");

    jtree_put_string(request, "user", user);
    return pool_ask(FRONT_NAME, request);
}

void pools_flush_records(void) {
    JTREE_FOREACH(pool, pools_list(true))
        pool_ask(json_object_get_string(pool), pool_request("records"));
}

bool pool_page_through(const char *pool, json_object *request,
                       bool (*take)(json_object *page, const char *pool, void *userdata),
                       void *userdata) {
    json_object *page = NULL;

    do {
        jtree_put_int(request, "after", jtree_get_int(page, "next"));
        page = pool_ask(pool, request);
    } while ((!take || take(page, pool, userdata)) && jtree_get_int(page, "next") > 0);
    return !*jtree_get_string(page, "error");
}
