#include "cli/common/pool-restart.h"

#include "cli/common/instance.h"
#include "cli/common/units.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

/* Beyond the time for calls to finish: for the last pause, and to stop its servers. */
#define STOP_TIME (120 * SECOND)

static bool wait_for_successor(const Instance *instance, const char *pool, unsigned seconds) {
    AUTO_JTREE json_object *status =
        instance_await_pool(instance, pool, seconds * SECOND + STOP_TIME);
    const char *problem = jtree_get_string(status, "problem");

    if (*problem)
        log_error("pool %s: %s", pool, problem);
    return status && !*problem;
}

bool restart_pool(const Instance *instance, const char *pool, unsigned seconds) {
    AUTO_JTREE json_object *request = control_request("restart");
    ControlTarget target = instance_target(instance, pool);

    jtree_put_int(request, "timeout", seconds);
    AUTO_JTREE json_object *reply = control_command(&target, request);
    return reply && wait_for_successor(instance, pool, seconds);
}
