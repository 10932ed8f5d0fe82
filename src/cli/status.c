/* mcp-relay status. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "cli/instance.h"
#include "cli/table.h"
#include "control/survey.h"

static void add_row(TextTable *t, json_object *pool, json_object *server) {
    ShortText size;

    text_table_add(t, "%s", json_get_string(server, "name"));
    text_table_add(t, "%s", json_get_string(pool, "name"));
    text_table_add(t, "%s", json_get_string(server, "health"));
    text_table_add(t, "%" PRId64 "/%" PRId64, json_get_int(server, "processes"),
                   json_get_int(server, "maxProcesses"));
    text_table_add(t, "%s", survey_format_size(json_get_int(server, "memoryBytes"), &size));
    text_table_add(t, "%" PRId64, json_get_int(server, "sessions"));
    text_table_add(t, "%" PRId64, json_get_int(server, "streams"));
    text_table_add(t, "%" PRId64, json_get_int(server, "calls"));
    text_table_add(t, "%" PRId64, survey_count_errors(server));
}

static void print_package(const char *server, json_object *package) {
    const char *name = json_get_string(package, "name"),
               *version = json_get_string(package, "version");

    if (*json_get_string(package, "installing"))
        print_escaped("%s: %s is being installed: %s", server, name,
                      json_get_string(package, "installing"));
    if (*json_get_string(package, "newer"))
        print_escaped("%s: %s %s is newer than its %s; 'mcp-relay update %s' takes it%s%s", server,
                      name, json_get_string(package, "newer"), version, server,
                      *json_get_string(package, "notTaken") ? ". autoUpdate does not: " : "",
                      json_get_string(package, "notTaken"));
    else if (*version)
        print_escaped("%s runs %s %s%s", server, name, version,
                      json_member(package, "probed", json_type_boolean) &&
                              !json_get_bool(package, "probed")
                          ? ", which is not probed with a real key"
                          : "");
}

static void print_refusal(json_object *server) {
    json_object *last = json_member(server, "lastRefusal", json_type_object);
    ShortText age;

    if (last)
        print_escaped("%s, last of %" PRId64 " refused or failed connections, %s ago: %s",
                      json_get_string(server, "name"), json_get_int(server, "refusedConnections"),
                      survey_format_age(difftime(time(NULL), json_get_int(last, "time")), &age),
                      json_get_string(last, "message"));
}

static void print_remarks(json_object *pool) {
    const char *name = json_get_string(pool, "name");
    ShortText age;

    if (*json_get_string(pool, "problem"))
        print_escaped("pool %s: %s", name, json_get_string(pool, "problem"));
    JSON_FOREACH(entry, json_member(pool, "refusedEntries", json_type_array))
        print_escaped("%s is not served, since its entry has a key that is not safe to ignore; see "
                      "'mcp-relay check'",
                      json_object_get_string(entry));
    if (*json_get_string(pool, "notStored"))
        print_escaped("pool %s cannot store its sessions: %s", name,
                      json_get_string(pool, "notStored"));
    if (json_get_bool(pool, "draining"))
        print_escaped("pool %s is draining, until 'mcp-relay drain --cancel'", name);
    if (json_get_bool(pool, "restarting"))
        print_escaped("pool %s is restarting", name);
    else if (json_get_bool(pool, "outdated"))
        print_escaped("pool %s runs old code (%s): 'mcp-relay restart --pool %s' replaces it, and "
                      "its servers' processes",
                      name, json_get_string(pool, "version"), name);

    JSON_FOREACH(server, json_member(pool, "servers", json_type_array)) {
        json_object *last = json_member(server, "lastError", json_type_object);

        print_package(json_get_string(server, "name"),
                      json_member(server, "package", json_type_object));
        if (json_get_int(server, "withheldTools") > 0)
            print_escaped("%s, tools withheld: %" PRId64 "; 'mcp-relay tools %s' shows why",
                          json_get_string(server, "name"), json_get_int(server, "withheldTools"),
                          json_get_string(server, "name"));
        if (*json_get_string(server, "failure") &&
            strcmp(json_get_string(server, "failure"), json_get_string(last, "message")) != 0)
            print_escaped("%s is failing: %s", json_get_string(server, "name"),
                          json_get_string(server, "failure"));
        if (last)
            print_escaped("%s, last error, %s ago: %s", json_get_string(server, "name"),
                          survey_format_age(difftime(time(NULL), json_get_int(last, "time")), &age),
                          json_get_string(last, "message"));
        JSON_FOREACH(line, json_member(last, "stderr", json_type_array))
            print_escaped("    %s", json_object_get_string(line));
        print_refusal(server);
    }
}

static void print_status(json_object *pools) {
    TextTable t;

    text_table_init(&t, (const char *[]){"SERVER", "POOL", "HEALTH", ">PROCESSES", ">MEMORY",
                                         ">SESSIONS", ">STREAMS", ">CALLS", ">ERRORS", NULL});
    JSON_FOREACH(pool, pools)
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array))
            add_row(&t, pool, server);
    text_table_print(&t);
    JSON_FOREACH(pool, pools)
        print_remarks(pool);
}

bool command_status(const Arguments *arguments, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};

    if (!instance_find(arguments, &instance))
        return false;

    json_object *pools = survey_pools(instance.runtime, CONTROL_FOLDER, 0);
    if (!json_put(out, "pools", pools)) {
        log_errno(-errno, "cannot list the pools in %s", instance.runtime);
        return false;
    }
    if (json_length(pools) == 0) {
        log_error("no pool is listening; see 'systemctl status mcp-relay'");
        return false;
    }
    if (!arguments->json)
        print_status(pools);

    JSON_FOREACH(pool, pools)
        if (*json_get_string(pool, "problem") ||
            json_length(json_member(pool, "refusedEntries", json_type_array)) > 0)
            return false;
    return true;
}
