#include "portal/pages/usage.h"

#include <time.h>

#include "lib/base/text.h"
#include "lib/contract/control.h"
#include "lib/control/usage-csv.h"
#include "lib/http/form.h"
#include "lib/json/timestamp.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/pages/usage-chart.h"
#include "portal/publish/pools.h"
#include "portal/store/people.h"

#define ROWS_SHOWN_MAX 50
#define SUMMARY_ROWS 5
#define ANSWER_TIME (30 * SECOND)
#define HOURLY_SECONDS_MAX (2 * DAY_SECONDS + HOUR_SECONDS)

typedef struct UsageReport {
    const char *user;          /* "" for everyone */
    const char *since, *until; /* as 'mcp-relay usage' takes them, or empty */
    const char *server;        /* NULL or "" for all */
    json_object *reply;        /* the latest */
    bool has_failed;
} UsageReport;

static json_object *ask(UsageReport *r, char *const *keys) {
    json_object *request = pool_request("usage");

    jtree_put_string(request, "since", r->since);
    jtree_put_string(request, "until", r->until);
    jtree_put_string(request, "user", r->user);
    jtree_put_string(request, "server", r->server);
    jtree_put_strv(request, "by", keys);
    r->reply = r->has_failed ? NULL : pool_ask_within(TELEMETRY_NAME, request, ANSWER_TIME);

    json_object *rows = jtree_member(r->reply, "usage", json_type_array);
    r->has_failed |= !rows;
    return rows;
}

static const char *format_time(double seconds) {
    return seconds < 1     ? scratch_printf("%.0f\u00a0ms", seconds * 1000)
           : seconds < 120 ? scratch_printf("%.1f\u00a0s", seconds)
                           : scratch_printf("%.0f\u00a0min", seconds / 60);
}

static void put_totals(json_object *data, json_object *rows) {
    int64_t calls = 0, errors = 0;
    double seconds = 0;

    JTREE_FOREACH(row, rows) {
        calls += jtree_get_int(row, "calls");
        errors += jtree_get_int(row, "errors");
        seconds += jtree_get_double(row, "seconds");
    }
    jtree_put_int(data, "allCalls", calls);
    jtree_put_int(data, "allErrors", errors);
    jtree_put_string(data, "allTime", format_time(seconds));
}

static json_object *put_table(json_object *data, const char *name, json_object *rows, size_t max) {
    json_object *shown = jtree_add_array(data, name);

    JTREE_FOREACH(row, rows)
        if (row_i < max) {
            jtree_put_string(row, "time", format_time(jtree_get_double(row, "seconds")));
            jtree_append(shown, json_object_get(row));
        }
    jtree_put_int(data, scratch_printf("%sCutAt", name),
                  jtree_length(rows) > max ? (int64_t)max : 0);
    return shown;
}

void usage_summarize(json_object *data, const char *user) {
    UsageReport r = {user, "30d", ""};

    pools_flush_records();

    json_object *rows = ask(&r, (char *[]){"server", "tool", NULL});
    put_totals(data, rows);
    put_table(data, "byTool", rows, SUMMARY_ROWS);
    jtree_put_bool(data, "usageFailed", r.has_failed);
}

static void put_report(json_object *data, UsageReport *r) {
    json_object *days = ask(r, (char *[]){"day", NULL});
    int64_t now = time(NULL), next_hour = now - now % HOUR_SECONDS + HOUR_SECONDS,
            kept = jtree_get_int(r->reply, "retentionDays"),
            oldest = next_hour - kept * DAY_SECONDS - HOUR_SECONDS,
            since = MAX(jtree_get_int(r->reply, "since"), oldest),
            until = MIN(jtree_get_int(r->reply, "until"), next_hour);
    char zone[16] = "";
    struct tm parts;

    put_totals(data, days);
    put_table(data, "byDay", days, SIZE_MAX);
    if (until - since > HOURLY_SECONDS_MAX)
        usage_chart_add(data, days, "day", since, until);
    else
        usage_chart_add(data, ask(r, (char *[]){"hour", NULL}), "hour", since, until);
    put_table(data, "byTool", ask(r, (char *[]){"server", "tool", NULL}), ROWS_SHOWN_MAX);
    if (!*r->server)
        put_table(data, "byServer", ask(r, (char *[]){"server", NULL}), ROWS_SHOWN_MAX);
    if (!*r->user)
        people_add_names(
            put_table(data, "byUser", ask(r, (char *[]){"user", NULL}), ROWS_SHOWN_MAX));
    if (localtime_r(&(time_t){now}, &parts))
        strftime(zone, sizeof zone, "%Z", &parts);
    jtree_put_string(data, "zone", zone);
    jtree_put_int(data, "keptDays", since == oldest ? kept : 0);
    jtree_put_bool(data, "isOfEveryone", !*r->user);
}

static void send_csv(PortalRequest *req, UsageReport *r) {
    const char *kind = portal_request_query(req, "csv");
    char *all[] = {"day", "user", "server", "tool", NULL}, *people[] = {"user", NULL},
         **keys = strcmp(kind, "user") == 0 ? people : all + (strcmp(kind, "day") != 0);
    json_object *rows = ask(r, keys);
    AUTO_BUFFER Buffer text = {0};

    people_add_names(rows);
    usage_csv_write(&text, rows, keys);
    if (jtree_get_bool(r->reply, "isCut"))
        portal_request_refuse(req, 400, "That is too much for one file",
                              "It has more than %zu rows. Choose a shorter period, or one server.",
                              jtree_length(rows));
    else if (rows)
        portal_request_download(req, "usage.csv", "text/csv; charset=utf-8", &text);
}

/* Returns the day that many days after the one in the query, or NULL if that is no day. */
static const char *day_after(const PortalRequest *req, const char *name, int n_days) {
    const char *given = portal_request_query(req, name);
    int64_t start;

    jtree_put_string(req->data, name, given);
    if (!*given)
        return "";
    return timestamp_parse(scratch_printf("%sT00:00Z", given), &start)
               ? scratch_printf("%.10s",
                                timestamp_format_utc(start + n_days * DAY_SECONDS, &(Timestamp){0}))
               : NULL;
}

/* The form has a first and a last day. Links have "since" and "until", as the command does. */
static bool take_period(PortalRequest *req, UsageReport *r) {
    const char *from = day_after(req, "from", 0), *to = day_after(req, "to", 1);

    r->since = from && (*from || (to && *to)) ? from : portal_request_query(req, "since");
    r->until = to && *to ? to : portal_request_query(req, "until");
    r->since = *r->since || *r->until ? r->since : "7d";
    if (!from || (*r->since && !timestamp_parse(r->since, &(int64_t){0})))
        form_fault(req, "from", "Write the first day as in 2026-03-01.");
    else if (!to || (*r->until && !timestamp_parse(r->until, &(int64_t){0})))
        form_fault(req, "to", "Write the last day as in 2026-03-31.");
    else if (*from && *to && strcmp(from, to) >= 0)
        form_fault(req, "to", "The last day is before the first.");
    return !form_has_fault(req);
}

static void write_option(Buffer *command, const char *name, const char *value) {
    if (!*value)
        return;
    buffer_printf(command, " --%s ", name);
    text_write_shell_word(command, slice_of(value));
}

static void put_choices(json_object *data, const UsageReport *r) {
    static const char *const periods[][2] = {
        {"1d", "24 hours"}, {"7d", "7 days"}, {"30d", "30 days"}, {"90d", "90 days"}};
    json_object *choices = jtree_add_array(data, "periods");
    Buffer query = {0}, command = {0};

    for (size_t i = 0; i < ELEMENTSOF(periods); i++) {
        json_object *choice = jtree_add_object(choices, NULL);

        jtree_put_string(choice, "since", periods[i][0]);
        jtree_put_string(choice, "label", periods[i][1]);
        jtree_put_bool(choice, "isChosen", !*r->until && strcmp(r->since, periods[i][0]) == 0);
    }
    form_add(&query, "since", r->since);
    form_add(&query, "until", r->until);
    jtree_put_string(data, "onlyServer", r->server);
    jtree_put_string(data, "chosenSince", r->since);
    jtree_put_string(data, "period", scratch_take_buffer(&query));
    write_option(&command, "since", r->since);
    write_option(&command, "until", r->until);
    write_option(&command, "user", r->user);
    write_option(&command, "server", r->server);
    jtree_put_string(data, "options", scratch_take_buffer(&command));
}

static void show(PortalRequest *req, const char *user, const char *page) {
    UsageReport r = {user, .server = portal_request_query(req, "server")};
    bool is_valid = take_period(req, &r);

    put_choices(req->data, &r);
    jtree_put_string(req->data, "page", portal_path_of(page));
    pools_flush_records();
    if (is_valid && *portal_request_query(req, "csv"))
        send_csv(req, &r);
    else if (is_valid)
        put_report(req->data, &r);
    if (r.has_failed)
        portal_request_refuse(
            req, 503, "Not just now",
            "Usage cannot be read. The log of mcp-relay-telemetry has the cause.");
    else if (!req->has_answered)
        portal_request_page(req, is_valid ? 200 : 400, "usage", "Usage");
}

void usage_show_own(PortalRequest *req) {
    show(req, browser_user(req), "/account/usage");
}

void usage_show_all(PortalRequest *req) {
    const char *user = person_meant(person_spelled(portal_request_query(req, "user")));

    jtree_put_string(req->data, "wanted", user);
    jtree_put_string(req->data, "wantedLabel", person_label(user));
    show(req, user, "/admin/usage");
}
