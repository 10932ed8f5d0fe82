#include "portal/publish/pools.h"

#include <errno.h>

#include "base/log.h"
#include "control/control.h"

#define PATIENCE (2 * SECOND)

json_object *pool_request(const char *command) {
    return scratch_json(control_request(command));
}

json_object *pool_ask(const char *pool, json_object *request) {
    return pool_ask_within(pool, request, PATIENCE);
}

json_object *pool_ask_within(const char *pool, json_object *request, usec_t timeout) {
    json_object *reply = NULL;
    int r = control_ask(&(ControlTarget){plan.runtime, PORTAL_FOLDER, pool, .timeout = timeout},
                        request, &reply);

    if (r < 0)
        json_put_string(reply = json_object_new_object(), "error",
                        r == -ENOENT
                            ? "it is stopped"
                            : scratch_printf("it does not answer: %s", control_explain(r)));
    return scratch_json(reply);
}

json_object *pools_list(bool with_hub) {
    json_object *names = scratch_json(json_object_new_array());

    JSON_FOREACH(name, json_member(plan.all, "pools", json_type_array))
        json_append(names, json_object_get(name));
    if (with_hub)
        json_append(names, json_object_new_string(HUB_NAME));
    return names;
}

bool pool_page_through(const char *pool, json_object *request,
                       bool (*take)(json_object *page, const char *pool, void *userdata),
                       void *userdata) {
    json_object *page = NULL;

    do {
        json_put_int(request, "after", json_get_int(page, "next"));
        page = pool_ask(pool, request);
    } while ((!take || take(page, pool, userdata)) && json_get_int(page, "next") > 0);
    return !*json_get_string(page, "error");
}
