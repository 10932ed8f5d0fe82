/* mcp-relay usage. */
#include <stdio.h>
#include <time.h>

#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/records.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/control/usage-csv.h"

static struct {
    const char *since, *by, *user;
    bool csv;
} options;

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

static void print_table(json_object *rows, char *const *keys) {
    const char *headings[8] = {0};
    size_t n = 0;
    TextTable t;

    for (; keys[n]; n++)
        headings[n] = keys[n][0] == 'u' ? "USER" : keys[n][0] == 's' ? "SERVER" : "TOOL";
    memcpy(headings + n, (const char *[]){">CALLS", ">ERRORS", ">SECONDS"}, 3 * sizeof *headings);
    text_table_init(&t, headings);
    JTREE_FOREACH(row, rows) {
        for (size_t i = 0; i < n; i++)
            if (strcmp(keys[i], "user") == 0)
                directory_add_cell(&t, row);
            else
                text_table_add(&t, "%s", jtree_get_string(row, keys[i]));
        text_table_add(&t, "%jd", (intmax_t)jtree_get_int(row, "calls"));
        text_table_add(&t, "%jd", (intmax_t)jtree_get_int(row, "errors"));
        text_table_add(&t, "%.3f", jtree_get_double(row, "seconds"));
    }
    text_table_print(&t);
}

static bool command_usage(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("usage");
    AUTO_STRV char **keys = NULL;
    AUTO_BUFFER Buffer csv = {0};
    AUTO_FREE char *user = NULL;
    usec_t age = 0;

    if (options.since && (!duration_parse(options.since, &age) || age == 0)) {
        log_error("--since takes a time such as 12h or 30d");
        return false;
    }
    if (!read_keys(options.by ?: "user,server,tool", &keys)) {
        log_error("--by takes some of user, server and tool, with commas between");
        return false;
    }
    if (!instance_find(a, &instance) ||
        (options.user && !(user = directory_resolve(&instance, options.user, DIRECTORY_NO_LINKS))))
        return false;
    records_collect(&instance);
    jtree_put_int(request, "since", age > 0 ? MAX(time(NULL) - (int64_t)(age / SECOND), 0) : 0);
    jtree_put_strv(request, "by", keys);
    jtree_put_bytes(request, "user", slice_of(user));

    AUTO_JTREE json_object *reply = records_ask(&instance, request);
    json_object *rows = jtree_member(reply, "usage", json_type_array);
    if (!rows)
        return false;
    if (jtree_get_bool(reply, "isCut"))
        log_warning("these are only the %zu rows with the most calls; narrow it with --since, --by "
                    "or --user",
                    jtree_length(rows));
    directory_add_names(&instance, rows);
    jtree_put(out, "usage", json_object_get(rows));
    jtree_put_int(out, "retentionDays", jtree_get_int(reply, "retentionDays"));
    if (options.csv) {
        usage_csv_write(&csv, rows, keys);
        fputs(buffer_string(&csv), stdout);
    } else if (!a->json)
        print_table(rows, keys);
    return true;
}

static const char *check_usage(const Arguments *a) {
    return options.csv && a->json ? "give either --json or '--csv'" : NULL;
}

static const CommandOption usage_options[] = {
    {"since", OPTION_TEXT, &options.since, "DURATION", "how far back to go, such as 12h or 7d"},
    {"by", OPTION_TEXT, &options.by, "KEYS", "what to group by (default: user,server,tool)"},
    {"user", OPTION_TEXT, &options.user, "USER", "only this user's calls"},
    {"csv", OPTION_FLAG, &options.csv, NULL, "print CSV"},
    {0},
};

const Command usage_commands[] = {
    {"usage", NULL, NULL, 0, 0, TAKES_COMMON, usage_options,
     .summary = "Show calls, errors and time", .check = check_usage, .operate = command_usage},
    {0},
};
