#include "portal/pages/usage-chart.h"

#include "lib/base/clock.h"
#include "lib/job/scratch.h"
#include "lib/json/timestamp.h"

/* In the units of the chart's view box. */
#define CHART_HEIGHT 100
#define BAR_STEP 10

/* Returns the least of 2, 4, 6, 8, 10, 20, 40 and so on that is enough, so that its half is whole.
 */
static int64_t round_up(int64_t most) {
    int64_t unit = 2;

    while (most > 5 * unit)
        unit *= 10;
    return MAX((most + unit - 1) / unit, 1) * unit;
}

static int64_t height_of(int64_t count, int64_t top) {
    return (count * CHART_HEIGHT + top - 1) / top;
}

/* As telemetry does, this gives an hour to the day in which it ends. */
static const char *label_of(int64_t hour, bool is_day) {
    return scratch_printf(
        is_day ? "%.10s" : "%.16s",
        timestamp_format_local(hour + (is_day ? HOUR_SECONDS - 1 : 0), &(Timestamp){0}));
}

void usage_chart_add(json_object *data, json_object *rows, const char *step, int64_t since,
                     int64_t until) {
    json_object *chart = jtree_add_object(data, "chart"), *bars = jtree_add_array(chart, "bars"),
                *places = scratch_object();
    bool is_day = strcmp(step, "day") == 0;
    int64_t most = 0, n_places = 0;

    for (int64_t hour = since; hour < until; hour += HOUR_SECONDS) {
        const char *key = is_day ? label_of(hour, true) : scratch_number(hour);

        if (!json_object_object_get(places, key))
            jtree_put_int(places, key, n_places++);
    }
    JTREE_FOREACH(row, rows)
        most = MAX(most, jtree_get_int(row, "calls"));

    int64_t top = round_up(most);
    JTREE_FOREACH(row, rows) {
        const char *key = json_object_get_string(json_object_object_get(row, step));

        jtree_put_int(row, "x", jtree_get_int(places, key) * BAR_STEP + 1);
        jtree_put_int(row, "height", height_of(jtree_get_int(row, "calls"), top));
        jtree_put_int(row, "errorHeight", height_of(jtree_get_int(row, "errors"), top));
        jtree_put_string(row, "when", is_day ? key : label_of(jtree_get_int(row, step), false));
        jtree_append(bars, json_object_get(row));
    }
    jtree_put_int(chart, "width", MAX(n_places, 1) * BAR_STEP);
    jtree_put_int(chart, "top", top);
    jtree_put_int(chart, "half", top / 2);
    jtree_put_string(chart, "step", step);
    jtree_put_string(chart, "from", label_of(since, is_day));
    jtree_put_string(chart, "to", label_of(until - HOUR_SECONDS, is_day));
}
