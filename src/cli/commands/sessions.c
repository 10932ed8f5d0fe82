/* mcp-relay sessions, and mcp-relay kill. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/config/hub-config.h"
#include "lib/control/pool-status.h"

static struct { const char *user; } options;

#define PREFIX_MIN 4

/* Returns the next page, or NULL after the last or on failure. Frees `reply`, the previous page. */
static json_object *next_page(const ControlTarget *target, json_object *request, json_object *reply,
                              bool *complete) {
    AUTO_JTREE json_object *previous = reply;

    if (previous && jtree_get_int(previous, "next") == 0)
        return NULL;
    jtree_put_int(request, "after", jtree_get_int(previous, "next"));
    reply = control_command(target, request);
    *complete &= reply != NULL;
    return reply;
}

static void take_list(json_object *out, json_object *reply, const char *key, const char *pool,
                      const char *server) {
    json_object *list = jtree_member(out, key, json_type_array) ?: jtree_add_array(out, key);

    JTREE_FOREACH(item, jtree_member(reply, key, json_type_array))
        if (!server || strcmp(server, jtree_get_string(item, "server")) == 0) {
            jtree_put_text(item, "pool", slice_of(pool));
            jtree_append(list, json_object_get(item));
        }
}

/* Adds "sessions" and "processes" to `out`. Returns true if every pool answered. */
static bool collect(const Instance *instance, const char *server, const char *id,
                    json_object *out) {
    AUTO_JTREE json_object *request = control_request("sessions");
    AUTO_STRV char **pools = NULL;
    bool complete = instance_list_session_holders(instance, &pools);

    jtree_add_array(out, "sessions");
    jtree_put_bytes(request, "session", slice_of(id));
    for (char **pool = pools; pool && *pool; pool++) {
        ControlTarget target = instance_target(instance, *pool);

        for (json_object *page = NULL; (page = next_page(&target, request, page, &complete));) {
            take_list(out, page, "sessions", *pool, server);
            take_list(out, page, "processes", *pool, server);
        }
    }
    return complete;
}

/* Prints the processes that no line of the session table accounts for. */
static void print_processes(json_object *processes) {
    bool any = false;
    TextTable t;
    ShortText age;

    text_table_init(&t,
                    (const char *[]){">PID", "SERVER", "USER", "HELD BY", ">CALLS", ">AGE", NULL});
    JTREE_FOREACH(process, processes) {
        bool is_stateless = jtree_get_bool(process, "stateless");

        if (!is_stateless && jtree_get_int(process, "clients") > 0)
            continue;
        any = true;
        text_table_add(&t, "%.0" PRId64, jtree_get_int(process, "pid"));
        text_table_add(&t, "%s", jtree_get_string(process, "server"));
        directory_add_cell(&t, process);
        text_table_add(&t, "%s", is_stateless ? "stateless calls" : "no session");
        text_table_add(&t, "%" PRId64, jtree_get_int(process, "callsInFlight"));
        text_table_add(&t, "%s", format_age(jtree_get_double(process, "ageSeconds"), &age));
    }
    if (any) {
        putchar('\n');
        text_table_print(&t);
    }
    buffer_clear(&t.cells);
}

static void print_sessions(json_object *sessions) {
    TextTable t;
    ShortText age;

    text_table_init(&t, (const char *[]){"SESSION", "SERVER", "USER", "ADDRESS", "TRANSPORT",
                                         ">PID", ">CALLS", ">AGE", ">IDLE", "CLIENT", NULL});
    JTREE_FOREACH(session, sessions) {
        text_table_add(&t, "%s", jtree_get_string(session, "session"));
        text_table_add(&t, "%s", jtree_get_string(session, "server"));
        directory_add_cell(&t, session);
        text_table_add(&t, "%s", jtree_get_string(session, "address"));
        text_table_add(&t, "%s", jtree_get_string(session, "transport"));
        text_table_add(&t, "%.0" PRId64, jtree_get_int(session, "pid"));
        text_table_add(&t, "%" PRId64, jtree_get_int(session, "callsInFlight"));
        text_table_add(&t, "%s", format_age(jtree_get_double(session, "ageSeconds"), &age));
        text_table_add(&t, "%s", format_age(jtree_get_double(session, "idleSeconds"), &age));
        text_table_add(&t, "%s", jtree_get_string(session, "client"));
    }
    text_table_print(&t);
}

static bool command_sessions(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_FREE char *pool = NULL;

    if (!instance_find(arguments, &instance))
        return false;

    /* The operand may name a hub, so check that it names a server only if no session matches. */
    bool complete = collect(&instance, arguments->operands[0], NULL, out);
    if (arguments->operands[0] &&
        jtree_length(jtree_member(out, "sessions", json_type_array)) == 0 &&
        strcmp(arguments->operands[0], HUB_OF_ALL) != 0 &&
        !(pool = instance_find_pool_of(&instance, arguments->operands[0])))
        return false;
    directory_add_names(&instance, jtree_member(out, "sessions", json_type_array));
    directory_add_names(&instance, jtree_member(out, "processes", json_type_array));
    if (!arguments->json) {
        print_sessions(jtree_member(out, "sessions", json_type_array));
        print_processes(jtree_member(out, "processes", json_type_array));
    }
    return complete;
}

/* Either prefix may be the shorter one, since people also paste whole ids. */
static json_object *find_one(json_object *sessions, Slice wanted) {
    json_object *match = NULL;
    size_t n = 0;

    JTREE_FOREACH(session, sessions) {
        Slice prefix = jtree_get_bytes(session, "session");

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

/* Adds the numbers of ended "sessions", "calls" and "processes" to `out`. */
static bool kill_in_pool(const Instance *instance, const char *pool, json_object *request,
                         json_object *out) {
    ControlTarget target = instance_target(instance, pool);
    bool complete = true;

    for (json_object *page = NULL; (page = next_page(&target, request, page, &complete));) {
        jtree_put_int(out, "sessions",
                      jtree_get_int(out, "sessions") + jtree_get_int(page, "sessions"));
        jtree_put_int(out, "calls", jtree_get_int(out, "calls") + jtree_get_int(page, "calls"));
        jtree_put_int(out, "processes",
                      jtree_get_int(out, "processes") + jtree_get_int(page, "processes"));
    }
    return complete;
}

static bool kill_user(const Arguments *arguments, const Instance *instance, json_object *out) {
    AUTO_JTREE json_object *request = control_request("kill");
    AUTO_FREE char *user = directory_resolve(instance, options.user, 0);
    AUTO_STRV char **pools = NULL;

    if (!user)
        return false;

    bool complete = instance_list_session_holders(instance, &pools);
    jtree_put_bytes(request, "user", slice_of(user));
    for (char **pool = pools; pool && *pool; pool++)
        complete &= kill_in_pool(instance, *pool, request, out);
    if (!arguments->json)
        print_escaped("ended of %s: sessions: %" PRId64 ", calls: %" PRId64 ", processes: %" PRId64,
                      options.user, jtree_get_int(out, "sessions"), jtree_get_int(out, "calls"),
                      jtree_get_int(out, "processes"));
    return complete;
}

static bool command_kill(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *found = json_object_new_object();
    AUTO_JTREE json_object *request = control_request("kill");
    json_object *session;

    if (arguments->operands[0] && strlen(arguments->operands[0]) < PREFIX_MIN) {
        log_error("give at least %d characters of the session's id", PREFIX_MIN);
        return false;
    }
    if (!instance_find(arguments, &instance))
        return false;
    if (!arguments->operands[0])
        return kill_user(arguments, &instance, out);
    collect(&instance, NULL, arguments->operands[0], found);
    if (!(session = find_one(jtree_member(found, "sessions", json_type_array),
                             slice_of(arguments->operands[0]))))
        return false;

    jtree_put_bytes(request, "session", jtree_get_bytes(session, "session"));
    if (!kill_in_pool(&instance, jtree_get_string(session, "pool"), request, out))
        return false;

    jtree_put(out, "session", json_object_get(session));
    if (!arguments->json)
        print_escaped("ended session %s of %s", jtree_get_string(session, "session"),
                      jtree_get_string(session, "server"));
    return true;
}

static const char *check_kill(const Arguments *a) {
    return !a->operands[0] == (!options.user || !*options.user)
               ? "give either a session or --user after 'kill'"
               : NULL;
}

static const CommandOption kill_options[] = {
    {"user", OPTION_TEXT, &options.user, "USER", "end all of this user's sessions and calls"},
    {0},
};

const Command sessions_commands[] = {
    {"sessions", NULL, "[SERVER]", 0, 1, TAKES_COMMON, NULL,
     .summary = "List the sessions, and who holds each process", .operate = command_sessions},
    {0},
};

const Command kill_commands[] = {
    {"kill", NULL, "[SESSION]", 0, 1, TAKES_COMMON, kill_options,
     .summary = "End a session, or all of a user's",
     .details = "SESSION is four or more digits of its id, as 'sessions' shows it. The user can\n"
                "come back: 'user suspend' keeps them out.\n",
     .check = check_kill, .operate = command_kill},
    {0},
};
