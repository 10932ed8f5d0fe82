#include "portal/pages/usage.h"

#include <time.h>

#include "control/control.h"
#include "portal/http/browser.h"
#include "portal/publish/pools.h"
#include "protocol/json/usage-csv.h"

#define ROWS_SHOWN_MAX 50
#define ANSWER_TIME (30 * SECOND)

/* In the units of the chart's view box. */
#define CHART_HEIGHT 100
#define BAR_STEP 10

typedef struct Period {
    const char *name, *label, *step;
    int64_t step_seconds, n_steps;
} Period;

static const Period periods[] = {
    {"1d", "24 hours", "hour", HOUR_SECONDS, 24},
    {"7d", "7 days", "day", DAY_SECONDS, 7},
    {"30d", "30 days", "day", DAY_SECONDS, 30},
    {"90d", "90 days", "day", DAY_SECONDS, 90},
};

typedef struct Report {
    const char *user; /* "" for everyone */
    const Period *period;
    int64_t since;
    bool has_failed;
} Report;

static json_object *ask(Report *r, char *const *keys) {
    json_object *request = pool_request("usage"), *reply = NULL;

    json_put_int(request, "since", r->since);
    json_put_string(request, "user", r->user);
    json_put_strv(request, "by", keys);
    if (!r->has_failed)
        control_ask(
            &(ControlTarget){plan.runtime, PORTAL_FOLDER, TELEMETRY_NAME, .timeout = ANSWER_TIME},
            request, &reply);

    json_object *rows = json_member(scratch_json(reply), "usage", json_type_array);
    r->has_failed |= !rows;
    return rows;
}

static const char *format_time(double seconds) {
    return seconds < 1     ? scratch_printf("%.0f\u00a0ms", seconds * 1000)
           : seconds < 120 ? scratch_printf("%.1f\u00a0s", seconds)
                           : scratch_printf("%.0f\u00a0min", seconds / 60);
}

static const char *format_step(const Period *period, int64_t start) {
    char text[32] = "";
    struct tm parts;

    if (gmtime_r(&(time_t){start}, &parts))
        strftime(text, sizeof text, period->step_seconds == DAY_SECONDS ? "%e %b" : "%H:00 UTC",
                 &parts);
    return scratch_printf("%s", text);
}

static int64_t height_of(int64_t count, int64_t most) {
    return (count * CHART_HEIGHT + most - 1) / most;
}

static void add_chart(json_object *data, Report *r) {
    const Period *p = r->period;
    json_object *rows = ask(r, (char *[]){(char *)p->step, NULL}),
                *bars = json_add_array(data, "bars");
    int64_t most = MAX(json_get_int(rows ? json_object_array_get_idx(rows, 0) : NULL, "calls"), 1),
            calls = 0, errors = 0;
    double seconds = 0;

    JSON_FOREACH(row, rows) {
        json_object *bar = json_object_get(row);

        json_append(bars, bar);
        json_put_int(bar, "x",
                     (json_get_int(row, p->step) - r->since) / p->step_seconds * BAR_STEP + 1);
        json_put_int(bar, "height", height_of(json_get_int(row, "calls"), most));
        json_put_int(bar, "errorHeight", height_of(json_get_int(row, "errors"), most));
        json_put_string(bar, "when", format_step(p, json_get_int(row, p->step)));
        calls += json_get_int(row, "calls");
        errors += json_get_int(row, "errors");
        seconds += json_get_double(row, "seconds");
    }
    json_put_int(data, "width", p->n_steps * BAR_STEP);
    json_put_int(data, "most", most);
    json_put_string(data, "step", p->step);
    json_put_string(data, "from", format_step(p, r->since));
    json_put_string(data, "to", format_step(p, r->since + (p->n_steps - 1) * p->step_seconds));
    json_put_int(data, "allCalls", calls);
    json_put_int(data, "allErrors", errors);
    json_put_string(data, "allTime", format_time(seconds));
}

static void add_table(json_object *data, Report *r, const char *name, char *const *keys) {
    json_object *shown = json_add_array(data, name);

    JSON_FOREACH(row, ask(r, keys)) {
        if (json_length(shown) == ROWS_SHOWN_MAX) {
            json_put_int(data, "cutAt", ROWS_SHOWN_MAX);
            break;
        }
        json_put_string(row, "time", format_time(json_get_double(row, "seconds")));
        json_append(shown, json_object_get(row));
    }
}

static void send_csv(Visit *v, Report *r) {
    char *keys[] = {"user", "server", "tool", NULL};
    json_object *rows = ask(r, keys);
    AUTO_BUFFER Buffer text = {0};

    usage_csv_write(&text, rows, keys);
    if (rows)
        visit_download(v, "usage.csv", "text/csv; charset=utf-8", &text);
}

static void show(Visit *v, const char *user, const char *page) {
    json_object *choices = json_add_array(v->data, "periods");
    Report r = {user, .period = &periods[1]};

    for (size_t i = 0; i < ELEMENTSOF(periods); i++)
        r.period = strcmp(visit_query(v, "since"), periods[i].name) == 0 ? &periods[i] : r.period;
    for (size_t i = 0; i < ELEMENTSOF(periods); i++) {
        json_object *choice = json_add_object(choices, NULL);

        json_put_string(choice, "since", periods[i].name);
        json_put_string(choice, "label", periods[i].label);
        json_put_bool(choice, "isChosen", r.period == &periods[i]);
    }
    r.since =
        (time(NULL) / r.period->step_seconds - r.period->n_steps + 1) * r.period->step_seconds;
    json_put_string(v->data, "page", plan_path_of(page));
    json_put_string(v->data, "period", r.period->name);

    if (*visit_query(v, "csv")) {
        send_csv(v, &r);
    } else {
        add_chart(v->data, &r);
        add_table(v->data, &r, "byTool", (char *[]){"server", "tool", NULL});
        if (!*user)
            add_table(v->data, &r, "byUser", (char *[]){"user", NULL});
        json_put_bool(v->data, "isOfEveryone", !*user);
    }
    if (r.has_failed)
        visit_refuse(v, 503, "Not just now",
                     "Usage cannot be read. The log of mcp-relay-telemetry has the cause.");
    else if (!v->has_answered)
        visit_page(v, 200, "usage", "Usage");
}

void usage_show_own(Visit *v) {
    show(v, browser_user(v), "/account/usage");
}

void usage_show_all(Visit *v) {
    json_put_string(v->data, "wanted", visit_query(v, "user"));
    show(v, visit_query(v, "user"), "/admin/usage");
}
