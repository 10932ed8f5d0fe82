/* mcp-relay sessions, and mcp-relay kill. */
#include <inttypes.h>

#include "base/log.h"
#include "base/strv.h"
#include "cli/instance.h"
#include "cli/table.h"
#include "control/survey.h"

#define PREFIX_MIN 4

/* Adds the sessions of all pools, or of one server. Says whether every pool answered. */
static bool collect(const Instance *instance, const char *server, json_object *sessions) {
    AUTO_JSON json_object *request = control_request("sessions");
    AUTO_STRV char **pools = NULL;
    bool complete = instance_list_pools(instance, &pools);

    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(instance, *pool);
        AUTO_JSON json_object *reply = control_command(&target, request);

        complete &= reply != NULL;
        JSON_FOREACH(session, json_member(reply, "sessions", json_type_array))
            if (!server || strcmp(server, json_get_string(session, "server")) == 0) {
                json_put_text(session, "pool", slice_of(*pool));
                json_append(sessions, json_object_get(session));
            }
    }
    return complete;
}

static void print_sessions(json_object *sessions) {
    static const char *const texts[] = {"session", "server", "user", "address", "transport"};
    TextTable t;
    ShortText age;

    text_table_init(&t, (const char *[]){"SESSION", "SERVER", "USER", "ADDRESS", "TRANSPORT",
                                         ">PID", ">CALLS", ">AGE", ">IDLE", "CLIENT", NULL});
    JSON_FOREACH(session, sessions) {
        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
            text_table_add(&t, "%s", json_get_string(session, texts[i]));
        text_table_add(&t, "%.0" PRId64, json_get_int(session, "pid"));
        text_table_add(&t, "%" PRId64, json_get_int(session, "callsInFlight"));
        text_table_add(&t, "%s", survey_format_age(json_get_double(session, "ageSeconds"), &age));
        text_table_add(&t, "%s", survey_format_age(json_get_double(session, "idleSeconds"), &age));
        text_table_add(&t, "%s", json_get_string(session, "client"));
    }
    text_table_print(&t);
}

bool command_sessions(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_FREE char *pool = NULL;

    if (!instance_find(arguments, &instance) ||
        (arguments->operand && !(pool = instance_find_pool_of(&instance, arguments->operand))))
        return false;

    json_object *sessions = json_add_array(out, "sessions");
    bool complete = collect(&instance, arguments->operand, sessions);
    if (!arguments->json)
        print_sessions(sessions);
    return complete;
}

/* Either may be the shorter: people paste whole ids too. */
static json_object *find_one(json_object *sessions, Slice wanted) {
    json_object *match = NULL;
    size_t n = 0;

    JSON_FOREACH(session, sessions) {
        Slice prefix = json_get_bytes(session, "session");

        if (slice_starts_with(prefix, slice_head(wanted, prefix.size))) {
            match = session;
            n++;
        }
    }
    if (n != 1)
        log_error(n == 0 ? "no session's id begins like that"
                         : "several sessions' ids begin like that");
    return n == 1 ? match : NULL;
}

bool command_kill(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JSON json_object *sessions = json_object_new_array();
    AUTO_JSON json_object *request = control_request("kill");
    json_object *session;

    if (strlen(arguments->operand) < PREFIX_MIN) {
        log_error("give at least %d characters of the session's id", PREFIX_MIN);
        return false;
    }
    if (!instance_find(arguments, &instance))
        return false;
    collect(&instance, NULL, sessions);
    if (!(session = find_one(sessions, slice_of(arguments->operand))))
        return false;

    ControlTarget target = instance_target(&instance, json_get_string(session, "pool"));
    json_put_bytes(request, "session", json_get_bytes(session, "session"));
    AUTO_JSON json_object *reply = control_command(&target, request);
    if (!reply)
        return false;

    json_put(out, "session", json_object_get(session));
    if (!arguments->json)
        print_escaped("ended session %s of %s", json_get_string(session, "session"),
                      json_get_string(session, "server"));
    return true;
}
