/* mcp-relay drain. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"

static struct { bool wait, cancel; } options;

#define LOOK_INTERVAL (200 * MSEC)

typedef struct Rest {
    int64_t sessions, calls;
} Rest;

static bool set_mark(const Instance *instance, bool draining) {
    AUTO_FREE char *path = path_join(instance->runtime, LINK_DIR "/" DRAIN_MARK);
    int r = !path                                 ? -ENOMEM
            : draining                            ? path_replace_file(path, SLICE(""))
            : unlink(path) < 0 && errno != ENOENT ? -errno
                                                  : 0;

    if (r < 0)
        log_errno(r, "cannot change %s", path ?: DRAIN_MARK);
    return r >= 0;
}

/* Returns true if every pool answered. */
static bool count_remaining(const Instance *instance, Rest *rest) {
    AUTO_JTREE json_object *request = control_request("status");
    AUTO_STRV char **pools = NULL;
    bool complete = instance_list_session_holders(instance, &pools);

    *rest = (Rest){0};
    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(instance, *pool);
        AUTO_JTREE json_object *reply = control_command(&target, request);

        complete &= reply != NULL;
        JTREE_FOREACH(server, jtree_member(reply, "servers", json_type_array)) {
            /* Under the broadcast scope, each stream counts as a session. */
            bool by_streams = strcmp(jtree_get_string(server, "scope"), "broadcast") == 0;

            rest->sessions += jtree_get_int(server, by_streams ? "streams" : "sessions");
            rest->calls += jtree_get_int(server, "callsInFlight");
        }
    }
    return complete;
}

static bool report_remaining(const Arguments *arguments, const Instance *instance,
                             json_object *out) {
    bool ok;
    Rest rest, shown = {-1, -1};

    for (; (ok = count_remaining(instance, &rest)); usleep(LOOK_INTERVAL)) {
        bool drained = rest.sessions + rest.calls == 0;

        if (!arguments->json && drained)
            puts("drained: no session and no call is left");
        else if (!arguments->json && rest.sessions != shown.sessions)
            printf("draining: sessions left: %" PRId64 ", calls in flight: %" PRId64 "\n",
                   rest.sessions, rest.calls);
        fflush(stdout);
        shown = rest;
        if (drained || !options.wait)
            break;
    }
    jtree_put_int(out, "sessions", rest.sessions);
    jtree_put_int(out, "callsInFlight", rest.calls);
    return ok;
}

static bool command_drain(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("drain");

    if (!instance_find(arguments, &instance) || !set_mark(&instance, !options.cancel))
        return false;

    ControlTarget front = instance_target(&instance, FRONT_NAME);
    AUTO_JTREE json_object *reply = control_command(&front, request);
    if (!reply)
        return false;

    jtree_put_bool(out, "draining", !options.cancel);
    if (options.cancel && !arguments->json)
        puts("new sessions are taken again");
    return options.cancel || report_remaining(arguments, &instance, out);
}

static const char *check_drain(const Arguments *a) {
    return options.wait && options.cancel ? "there is nothing to wait for after '--cancel'" : NULL;
}

static const CommandOption drain_options[] = {
    {"wait", OPTION_FLAG, &options.wait, NULL, "return when the old sessions are over"},
    {"cancel", OPTION_FLAG, &options.cancel, NULL, "take new sessions again"},
    {0},
};

const Command drain_commands[] = {
    {"drain", NULL, NULL, 0, 0, TAKES_COMMON, drain_options, .summary = "Refuse new sessions",
     .check = check_drain, .operate = command_drain},
    {0},
};
