/* Sends a pool a slow command, and shows its progress. See lib/contract/control.h. */
#pragma once

#include "lib/control/control.h"

/* Builds a request for the "package" command. */
json_object *package_request(const char *action, const char *server);

/*
 * Repeats the request until it is done. Returns the last reply, which has an "error" on failure, or
 * NULL if the pool does not answer. Either failure is logged, with the failed program's output.
 */
json_object *progress_await(const ControlTarget *target, json_object *request);

static inline bool reply_is_good(json_object *reply) {
    return reply && !jtree_get_bytes(reply, "error").data;
}
