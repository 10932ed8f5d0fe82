/* Gives a pool a command that takes time, and shows how far it has got. See installations.h. */
#pragma once

#include "lib/control/control.h"

/* Of the "package" command. */
json_object *package_request(const char *action, const char *server);

/*
 * The last reply, which has an "error" after a failure; or NULL. Either has been logged, with the
 * output of what has failed.
 */
json_object *progress_await(const ControlTarget *target, json_object *request);

static inline bool reply_is_good(json_object *reply) {
    return reply && !jtree_get_bytes(reply, "error").data;
}
