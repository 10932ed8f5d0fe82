/* mcp-relay calls: searches the call record. */
#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/records.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/contract/telemetry.h"
#include "lib/json/timestamp.h"
#include "lib/mcp/outcome.h"

#define DEFAULT_LIMIT 100000
#define SHOWN_ARGUMENTS_MAX 400

static struct {
    const char *user, *server, *tool, *outcome, *since, *until, *grep, *limit;
    bool csv;
} options;

static bool put_time(json_object *request, const char *key, const char *text) {
    int64_t time;

    if (!text || (timestamp_parse(text, &time) && jtree_put_int(request, key, time)))
        return true;
    log_error("--%s takes an age such as 12h or 7d, or a time such as 2026-03-31 or \"2026-03-31 "
              "14:30\"",
              key);
    return false;
}

static bool put_outcome(json_object *request) {
    AUTO_BUFFER Buffer names = {0};

    for (Outcome o = 0; options.outcome && o <= OUTCOME_COUNT; o++) {
        const char *name = o < OUTCOME_COUNT ? outcome_name(o) : "broadcast";

        if (strcmp(options.outcome, name) == 0)
            return jtree_put_bytes(request, "outcome", slice_of(name));
        buffer_printf(&names, "%s%s", o > 0 ? ", " : "", name);
    }
    if (options.outcome)
        log_error("--outcome takes one of %s", buffer_string(&names));
    return !options.outcome;
}

/* Appends the newest calls to `found`, the newest first. */
static bool search(const Instance *instance, json_object *request, size_t limit, json_object *found,
                   json_object *out) {
    for (bool is_first = true;; is_first = false) {
        jtree_put_int(request, "limit", (int64_t)(limit - jtree_length(found)));

        AUTO_JTREE json_object *reply = records_ask(instance, request);
        if (!reply)
            return false;
        if (is_first)
            jtree_put_int(out, "unrecorded", jtree_get_int(reply, "unrecorded"));
        JTREE_FOREACH(call, jtree_member(reply, "calls", json_type_array))
            if (!jtree_append(found, json_object_get(call)))
                return false;

        bool has_more = *jtree_get_string(reply, "next");
        if (!has_more || jtree_length(found) >= limit)
            return jtree_put_bool(out, "isCut", has_more);
        jtree_put_bytes(request, "after", jtree_get_bytes(reply, "next"));
    }
}

static void print_table(json_object *calls) {
    bool has_long = false;
    TextTable t;

    text_table_init(&t, (const char *[]){"TIME", "USER", "SERVER", "TOOL", "OUTCOME", "APPROVED BY",
                                         "ARGUMENTS", NULL});
    JTREE_FOREACH(call, calls) {
        Slice whole = jtree_get_bytes(call, "arguments"),
              head = text_head(whole, SHOWN_ARGUMENTS_MAX);
        AUTO_BUFFER Buffer shown = {0};

        text_write_visibly(&shown, head);
        has_long |= head.size < whole.size;
        text_table_add(&t, "%s",
                       timestamp_format_local(jtree_get_int(call, "time"), &(Timestamp){0}));
        directory_add_cell(&t, call);
        text_table_add(&t, "%s", jtree_get_string(call, "server"));
        text_table_add(&t, "%s", jtree_get_string(call, "tool"));
        text_table_add(&t, "%s", jtree_get_string(call, "outcome"));
        text_table_add(&t, "%s", jtree_get_string(call, "approvedBy"));
        text_table_add(&t, "%s%s", buffer_string(&shown), head.size < whole.size ? "..." : "");
    }
    text_table_print(&t);
    if (has_long)
        log_info("--json and --csv have the rest of long arguments");
}

static void print_csv(json_object *calls) {
    static const char *const keys[] = {
        "time",       "user",     "server",    "tool",         "outcome", "cause",
        "approvedBy", "approval", "app",       "address",      "session", "seconds",
        "fullName",   "email",    "arguments", "argumentsCut", "result",  "resultCut"};
    AUTO_BUFFER Buffer line = {0};

    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        printf("%s%s", keys[i], i + 1 < ELEMENTSOF(keys) ? "," : "\r\n");
    JTREE_FOREACH(call, calls) {
        timestamp_spell_out(call, "time");
        buffer_reset(&line);
        for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
            text_write_csv_cell(&line, json_object_get_string(json_object_object_get(call, keys[i]))
                                           ?: "");
            buffer_append(&line, i + 1 < ELEMENTSOF(keys) ? SLICE(",") : SLICE("\r\n"));
        }
        fputs(buffer_string(&line), stdout);
    }
}

static void print_calls(const Arguments *a, json_object *calls) {
    if (options.csv)
        print_csv(calls);
    else if (!a->json)
        print_table(calls);
    JTREE_FOREACH(call, a->json ? calls : NULL) {
        timestamp_spell_out(call, "time");
        record_unwrap(call, "arguments");
        record_unwrap(call, "result");
    }
}

static bool command_calls(const Arguments *a, json_object *out) {
    CLEANUP(instance_clear) Instance instance = {0};
    AUTO_JTREE json_object *request = control_request("calls"), *found = json_object_new_array();
    AUTO_FREE char *user = NULL;
    uint64_t limit = DEFAULT_LIMIT;

    if (options.limit &&
        (!decimal_parse(slice_of(options.limit), &limit) || limit == 0 || limit > INT32_MAX)) {
        log_error("--limit takes a number of calls, such as 20");
        return false;
    }
    if (!put_time(request, "since", options.since) || !put_time(request, "until", options.until) ||
        !put_outcome(request) || !instance_find(a, &instance) ||
        (options.user && !(user = directory_resolve(&instance, options.user, DIRECTORY_NO_LINKS))))
        return false;
    jtree_put_bytes(request, "user", slice_of(user));
    jtree_put_bytes(request, "server", slice_of(options.server));
    jtree_put_bytes(request, "tool", slice_of(options.tool));
    jtree_put_bytes(request, "grep", slice_of(options.grep));
    jtree_put_bool(request, "withBodies", true);
    records_collect(&instance);
    if (!search(&instance, request, limit, found, out))
        return false;

    json_object *calls = jtree_add_array(out, "calls");
    for (size_t i = jtree_length(found); i-- > 0;)
        jtree_append(calls, json_object_get(json_object_array_get_idx(found, i)));
    directory_add_names(&instance, calls);
    print_calls(a, calls);
    if (jtree_get_bool(out, "isCut") && !options.limit)
        log_warning("these are only the newest %d calls; narrow the search, or give --limit",
                    DEFAULT_LIMIT);
    if (jtree_get_int(out, "unrecorded") > 0)
        log_warning("calls in this time that could not be recorded, of any user and server: %jd",
                    (intmax_t)jtree_get_int(out, "unrecorded"));
    return true;
}

static const char *check_calls(const Arguments *a) {
    const char *texts[] = {options.user, options.server, options.tool, options.grep};

    for (size_t i = 0; i < ELEMENTSOF(texts); i++)
        if (texts[i] && !*texts[i])
            return "an option has been given an empty text";
    return options.csv && a->json ? "give either --json or '--csv'" : NULL;
}

static const CommandOption calls_options[] = {
    {"user", OPTION_TEXT, &options.user, "USER", "only this user's calls"},
    {"server", OPTION_TEXT, &options.server, "SERVER", "only those to this server"},
    {"tool", OPTION_TEXT, &options.tool, "TOOL", "only those to this tool; * stands for any text"},
    {"outcome", OPTION_TEXT, &options.outcome, "OUTCOME", "only those that ended so, as refused"},
    {"since", OPTION_TEXT, &options.since, "TIME", "from an age such as 7d, or from a date"},
    {"until", OPTION_TEXT, &options.until, "TIME", "before that age or date"},
    {"grep", OPTION_TEXT, &options.grep, "TEXT", "only those with this in arguments or result"},
    {"limit", OPTION_TEXT, &options.limit, "N", "only the newest N (default: 100000)"},
    {"csv", OPTION_FLAG, &options.csv, NULL, "print CSV"},
    {0},
};

const Command calls_commands[] = {
    {"calls", NULL, NULL, 0, 0, TAKES_COMMON, calls_options,
     .summary = "Search the record of tool calls",
     .details = "A date may have a time, as in \"2026-05-05 14:30\", which is local unless it\n"
                "ends in Z or an offset. The table has local time and the start of the\n"
                "arguments; CSV and JSON have UTC and all that is recorded.\n",
     .check = check_calls, .operate = command_calls},
    {0},
};
