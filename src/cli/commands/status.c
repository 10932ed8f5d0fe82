/* mcp-relay status. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/control/pool-status.h"

static void add_row(TextTable *t, json_object *pool, json_object *server) {
    ShortText size;

    text_table_add(t, "%s", jtree_get_string(server, "name"));
    text_table_add(t, "%s", jtree_get_string(pool, "name"));
    text_table_add(t, "%s", jtree_get_string(server, "health"));
    text_table_add(t, "%" PRId64 "/%" PRId64, jtree_get_int(server, "processes"),
                   jtree_get_int(server, "maxProcesses"));
    text_table_add(t, "%s", format_size(jtree_get_int(server, "memoryBytes"), &size));
    text_table_add(t, "%" PRId64, jtree_get_int(server, "sessions"));
    text_table_add(t, "%" PRId64, jtree_get_int(server, "streams"));
    text_table_add(t, "%" PRId64, jtree_get_int(server, "calls"));
    text_table_add(t, "%" PRId64, pool_status_count_errors(server));
}

static void print_package(const char *server, json_object *package) {
    const char *name = jtree_get_string(package, "name"),
               *version = jtree_get_string(package, "version");

    if (*jtree_get_string(package, "installing"))
        print_escaped("%s: %s is being installed: %s", server, name,
                      jtree_get_string(package, "installing"));
    if (*jtree_get_string(package, "newer"))
        print_escaped("%s: %s %s is newer than its %s; 'mcp-relay update %s' takes it%s%s", server,
                      name, jtree_get_string(package, "newer"), version, server,
                      *jtree_get_string(package, "notTaken") ? ". autoUpdate does not: " : "",
                      jtree_get_string(package, "notTaken"));
    else if (*version)
        print_escaped("%s runs %s %s%s", server, name, version,
                      jtree_member(package, "probed", json_type_boolean) &&
                              !jtree_get_bool(package, "probed")
                          ? ", which is not probed with a real key"
                          : "");
}

static void print_refusal(json_object *server) {
    json_object *last = jtree_member(server, "lastRefusal", json_type_object);
    ShortText age;

    if (last)
        print_escaped("%s, last of %" PRId64 " refused or failed connections, %s ago: %s",
                      jtree_get_string(server, "name"), jtree_get_int(server, "refusedConnections"),
                      format_age(difftime(time(NULL), jtree_get_int(last, "time")), &age),
                      jtree_get_string(last, "message"));
}

static void print_remarks(json_object *pool) {
    const char *name = jtree_get_string(pool, "name");
    AUTO_BUFFER Buffer room = {0};
    ShortText age;

    pool_status_write_room(&room, pool);
    if (room.size > 0)
        print_escaped("pool %s has room left: %s", name, buffer_string(&room));
    if (*jtree_get_string(pool, "problem"))
        print_escaped("pool %s: %s", name, jtree_get_string(pool, "problem"));
    if (jtree_get_int(pool, "unrecordedCalls") > 0)
        print_escaped("pool %s, calls that could not be recorded: %" PRId64, name,
                      jtree_get_int(pool, "unrecordedCalls"));
    JTREE_FOREACH(entry, jtree_member(pool, "refusedEntries", json_type_array))
        print_escaped("%s is not served, since its entry has a key that is not safe to ignore; see "
                      "'mcp-relay check'",
                      json_object_get_string(entry));
    if (*jtree_get_string(pool, "notStored"))
        print_escaped("pool %s cannot store its sessions: %s", name,
                      jtree_get_string(pool, "notStored"));
    if (jtree_get_bool(pool, "draining"))
        print_escaped("pool %s is draining, until 'mcp-relay drain --cancel'", name);
    if (jtree_get_bool(pool, "restarting"))
        print_escaped("pool %s is restarting", name);
    else if (jtree_get_bool(pool, "outdated"))
        print_escaped("pool %s runs old code (%s): 'mcp-relay restart --pool %s' replaces it, and "
                      "its servers' processes",
                      name, jtree_get_string(pool, "version"), name);

    JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array)) {
        json_object *last = jtree_member(server, "lastError", json_type_object);

        print_package(jtree_get_string(server, "name"),
                      jtree_member(server, "package", json_type_object));
        if (jtree_get_int(server, "heldCalls") > 0)
            print_escaped("%s, calls that wait for approval: %" PRId64
                          "; see 'mcp-relay approvals'",
                          jtree_get_string(server, "name"), jtree_get_int(server, "heldCalls"));
        if (jtree_get_int(server, "withheldTools") > 0)
            print_escaped("%s, tools withheld: %" PRId64 "; 'mcp-relay tools %s' shows why",
                          jtree_get_string(server, "name"), jtree_get_int(server, "withheldTools"),
                          jtree_get_string(server, "name"));
        if (*jtree_get_string(server, "failure") &&
            strcmp(jtree_get_string(server, "failure"), jtree_get_string(last, "message")) != 0)
            print_escaped("%s is failing: %s", jtree_get_string(server, "name"),
                          jtree_get_string(server, "failure"));
        if (last)
            print_escaped("%s, last error, %s ago: %s", jtree_get_string(server, "name"),
                          format_age(difftime(time(NULL), jtree_get_int(last, "time")), &age),
                          jtree_get_string(last, "message"));
        JTREE_FOREACH(line, jtree_member(last, "stderr", json_type_array))
            print_escaped("    %s", json_object_get_string(line));
        print_refusal(server);
    }
}

static void print_status(json_object *pools) {
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "POOL", "HEALTH", ">PROCESSES", ">MEMORY",
                                         ">SESSIONS", ">STREAMS", ">CALLS", ">ERRORS", NULL});
    JTREE_FOREACH(pool, pools)
        JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array))
            add_row(&t, pool, server);
    text_table_print(&t);
    JTREE_FOREACH(pool, pools)
        print_remarks(pool);
}

static bool command_status(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    if (!instance_find(arguments, &instance))
        return false;

    json_object *pools = pool_status_collect(instance.runtime, CONTROL_DIR, 0);
    if (!jtree_put(out, "pools", pools)) {
        log_errno(-errno, "cannot list the pools in %s", instance.runtime);
        return false;
    }
    if (jtree_length(pools) == 0) {
        log_error("no pool is listening; see 'systemctl status mcp-relay'");
        return false;
    }
    if (!arguments->json)
        print_status(pools);

    JTREE_FOREACH(pool, pools)
        if (*jtree_get_string(pool, "problem") ||
            jtree_length(jtree_member(pool, "refusedEntries", json_type_array)) > 0)
            return false;
    return true;
}

const Command status_commands[] = {
    {"status", NULL, NULL, 0, 0, TAKES_COMMON, NULL,
     .summary = "Show the servers, their health and their last errors",
     .details = "It fails if a pool does not answer, has no configuration, or leaves an entry\n"
                "out. Memory is the sum of resident sizes, so a shared page counts more than\n"
                "once.\n",
     .operate = command_status},
    {0},
};
