#include "cli/common/progress.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#define LOOK_INTERVAL (50 * MSEC)
#define TELL_INTERVAL (2 * SECOND)

json_object *package_request(const char *action, const char *server) {
    json_object *request = control_request("package");

    jtree_put_bytes(request, "action", slice_of(action));
    jtree_put_bytes(request, "server", slice_of(server));
    return request;
}

json_object *progress_await(const ControlTarget *target, json_object *request) {
    const char *server = jtree_get_string(request, "server");
    usec_t next_told = clock_now() + TELL_INTERVAL / 2;

    for (bool begins = true;; begins = false) {
        AUTO_JTREE json_object *reply = NULL;

        jtree_put_bool(request, "begins", begins);

        int r = control_ask(target, request, &reply);
        if (r < 0) {
            log_error("pool %s: no answer: %s", target->name, control_explain(r));
            return NULL;
        }
        if (!reply_is_good(reply)) {
            log_replay(jtree_get_bytes(reply, "log"));
            log_error("%s: %s", server, jtree_get_string(reply, "error"));
            JTREE_FOREACH(line, jtree_member(reply, "output", json_type_array))
                log_info("    %s", json_object_get_string(line));
        }
        if (!jtree_get_bool(reply, "pending"))
            return TAKE_PTR(reply);
        if (clock_now() >= next_told) {
            log_info("%s: %s", server, jtree_get_string(reply, "progress"));
            next_told = clock_now() + TELL_INTERVAL;
        }
        usleep(LOOK_INTERVAL);
    }
}
