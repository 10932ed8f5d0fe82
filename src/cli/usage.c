/* mcp-relay usage. */
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "base/strv.h"
#include "cli/commands.h"
#include "cli/handover.h"
#include "cli/instance.h"
#include "cli/table.h"
#include "cli/units.h"
#include "cli/usage.h"
#include "config/settings.h"
#include "protocol/json/usage-csv.h"

#define ANSWER_TIME (100 * SECOND)

static bool read_keys(const char *text, char ***keys) {
    for (Slice rest = slice_of(text), word; rest.size > 0;) {
        slice_split(&rest, ',', &word);

        AUTO_FREE char *key = slice_dup(slice_trim(word));
        if (!key || !strv_contains((char *[]){"user", "server", "tool", NULL}, key) ||
            strv_contains(*keys, key) || strv_push(keys, slice_of(key)) < 0)
            return false;
    }
    return *keys;
}

/* A pool that does not run has nothing, and is not to be started. */
static void collect_from_pools(const Instance *instance) {
    AUTO_STRV char **pools = NULL;
    UnitName unit;

    instance_list_pools(instance, &pools);
    for (char **pool = pools; pool && *pool; pool++)
        if (!instance->installed || unit_is_active(unit_of_pool(*pool, "service", &unit)))
            handover_records(instance->runtime, *pool, instance->installed);
}

static ControlTarget telemetry_of(const Instance *instance) {
    ControlTarget target = instance_target(instance, TELEMETRY_NAME);

    target.timeout = ANSWER_TIME;
    return target;
}

/* What waits is written before any question is answered. */
void usage_settle(const Instance *instance) {
    AUTO_JSON json_object *request = control_request("usage"), *reply = NULL;
    ControlTarget target = telemetry_of(instance);

    json_put_int(request, "since", time(NULL));
    json_put_strv(request, "by", (char *[]){"server", NULL});
    collect_from_pools(instance);
    control_ask(&target, request, &reply);
}

static void print_table(json_object *rows, char *const *keys) {
    const char *headings[8] = {0};
    size_t n = 0;
    TextTable t;

    for (; keys[n]; n++)
        headings[n] = keys[n][0] == 'u' ? "USER" : keys[n][0] == 's' ? "SERVER" : "TOOL";
    memcpy(headings + n, (const char *[]){">CALLS", ">ERRORS", ">SECONDS"}, 3 * sizeof *headings);
    text_table_init(&t, headings);
    JSON_FOREACH(row, rows) {
        for (size_t i = 0; i < n; i++)
            text_table_add(&t, "%s", json_get_string(row, keys[i]));
        text_table_add(&t, "%jd", (intmax_t)json_get_int(row, "calls"));
        text_table_add(&t, "%jd", (intmax_t)json_get_int(row, "errors"));
        text_table_add(&t, "%.3f", json_get_double(row, "seconds"));
    }
    text_table_print(&t);
}

bool command_usage(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JSON json_object *request = control_request("usage");
    AUTO_STRV char **keys = NULL;
    AUTO_BUFFER Buffer csv = {0};
    usec_t age = 0;

    if (a->since && (!duration_parse(a->since, &age) || age == 0)) {
        log_error("--since takes a time such as 12h or 30d");
        return false;
    }
    if (!read_keys(a->by ?: "user,server,tool", &keys)) {
        log_error("--by takes some of user, server and tool, with commas between");
        return false;
    }
    if (!instance_find(a, &instance))
        return false;
    collect_from_pools(&instance);

    ControlTarget target = telemetry_of(&instance);
    json_put_int(request, "since", age > 0 ? MAX(time(NULL) - (int64_t)(age / SECOND), 0) : 0);
    json_put_strv(request, "by", keys);
    json_put_bytes(request, "user", slice_of(a->user));

    AUTO_JSON json_object *reply = control_command(&target, request);
    json_object *rows = json_member(reply, "usage", json_type_array);
    if (!rows)
        return false;
    if (json_get_bool(reply, "isCut"))
        log_warning("these are only the %zu rows with the most calls; narrow it with --since, --by "
                    "or --user",
                    json_length(rows));
    json_put(out, "usage", json_object_get(rows));
    json_put_int(out, "retentionDays", json_get_int(reply, "retentionDays"));
    if (a->csv) {
        usage_csv_write(&csv, rows, keys);
        fputs(buffer_string(&csv), stdout);
    } else if (!a->json)
        print_table(rows, keys);
    return true;
}
