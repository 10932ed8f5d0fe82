/* mcp-relay usage. */
#include <stdio.h>

#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/records.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/control/usage-csv.h"
#include "lib/json/timestamp.h"

static struct {
    const char *since, *until, *by, *user, *server;
    bool csv;
} options;

static bool read_keys(const char *text, char ***keys) {
    for (Slice rest = slice_of(text), word; rest.size > 0;) {
        slice_split(&rest, ',', &word);

        AUTO_FREE char *key = slice_dup(slice_trim(word));
        if (!key || !strv_contains((char *[]){"day", "user", "server", "tool", NULL}, key) ||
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
        headings[n] = keys[n][0] == 'd'   ? "DAY"
                      : keys[n][0] == 'u' ? "USER"
                      : keys[n][0] == 's' ? "SERVER"
                                          : "TOOL";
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

static bool put_time(json_object *request, const char *key, const char *given) {
    AUTO_BUFFER Buffer text = {0};

    if (!given)
        return true;
    /* As in the configuration, a duration with no unit is in seconds. */
    buffer_printf(&text, "%s%s", given, given[strspn(given, "0123456789.")] ? "" : "s");
    if (timestamp_parse(buffer_string(&text), &(int64_t){0}))
        return jtree_put_bytes(request, key, buffer_slice(&text));
    log_error("--%s takes a time such as 12h or 30d, or a date such as 2026-03-31", key);
    return false;
}

static bool command_usage(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("usage");
    AUTO_STRV char **keys = NULL;
    AUTO_BUFFER Buffer csv = {0};
    AUTO_FREE char *user = NULL;

    if (!put_time(request, "since", options.since) || !put_time(request, "until", options.until))
        return false;
    if (!read_keys(options.by ?: "user,server,tool", &keys)) {
        log_error("--by takes some of day, user, server and tool, with commas between");
        return false;
    }
    if (!instance_find(a, &instance) ||
        (options.user && !(user = directory_resolve(&instance, options.user, DIRECTORY_NO_LINKS))))
        return false;
    records_collect(&instance);
    jtree_put_strv(request, "by", keys);
    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bytes(request, "server", slice_of(options.server));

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
    {"since", OPTION_TEXT, &options.since, "TIME",
     "from that age or date on, such as 7d or 2026-03-01"},
    {"until", OPTION_TEXT, &options.until, "TIME", "before that age or date"},
    {"by", OPTION_TEXT, &options.by, "KEYS", "some of day,user,server,tool (default: all but day)"},
    {"user", OPTION_TEXT, &options.user, "USER", "only this user's calls"},
    {"server", OPTION_TEXT, &options.server, "SERVER", "only the calls to this server"},
    {"csv", OPTION_FLAG, &options.csv, NULL, "print CSV"},
    {0},
};

const Command usage_commands[] = {
    {"usage", NULL, NULL, 0, 0, TAKES_COMMON, usage_options,
     .summary = "Show calls, errors and time",
     .details = "A date means its start, in the host's time zone.\n", .check = check_usage,
     .operate = command_usage},
    {0},
};
