#include "telemetry/usage-store.h"

#include <time.h>

#include "lib/base/strv.h"
#include "lib/db/schemas.h"
#include "lib/json/timestamp.h"
#include "telemetry/usage-counts.h"

#define RETENTION_DAYS 90
#define ROWS_MAX 100000
/* How long after a user's removal the other nodes' last counts may still arrive. */
#define LATE_SECONDS 1

static void save_row(const UsageRow *r) {
    db_run("INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7) " USAGE_ADD_UP,
           scratch_number(r->hour), r->user, r->server, r->tool,
           scratch_number((int64_t)r->counts.calls), scratch_number((int64_t)r->counts.errors),
           scratch_number((int64_t)r->counts.time));
}

static void save(const char *writer, int64_t number, json_object *outcome) {
    const char *oldest = scratch_number(time(NULL) - RETENTION_DAYS * DAY_SECONDS);

    db_run("BEGIN");
    usage_lock();
    db_run("DELETE FROM usage WHERE hour < $1", oldest);
    db_run("DELETE FROM saves WHERE time < $1", oldest);
    if (db_row("INSERT INTO saves VALUES ($1, $2, $3) ON CONFLICT (writer) DO UPDATE "
               "SET number = excluded.number, time = excluded.time "
               "WHERE saves.number < excluded.number RETURNING number",
               writer, scratch_number(number), scratch_number(time(NULL))))
        usage_counts_for_each_being_saved(save_row);
    db_run("COMMIT");
}

static void end_save(json_object *outcome) {
    usage_counts_end_saving();
}

const StoreOps usage_store_ops = {&usage_schema, usage_counts_have_changed,
                                  usage_counts_begin_saving, save, end_save};

static void rename_removed(const char *user, int64_t removed) {
    char date[32] = "";
    struct tm parts;

    if (gmtime_r(&(time_t){removed}, &parts))
        strftime(date, sizeof date, "%FT%TZ", &parts);
    db_run("BEGIN");
    usage_lock();

    /*
     * Move the counts only once: every node of a cluster is told of a removal, perhaps again after
     * the name has been given to someone else.
     */
    if (db_row("INSERT INTO saves VALUES ($1, 0, $2) ON CONFLICT DO NOTHING RETURNING number",
               scratch_printf("%s (removed %s)", user, date), scratch_number(time(NULL))) ||
        time(NULL) - removed <= LATE_SECONDS) {
        db_run("INSERT INTO usage SELECT hour, $2, server, tool, calls, errors, microseconds FROM "
               "usage WHERE owner = $1 AND hour <= $3 " USAGE_ADD_UP,
               user, scratch_printf("%s (removed %s)", user, date), scratch_number(removed));
        db_run("DELETE FROM usage WHERE owner = $1 AND hour <= $2", user, scratch_number(removed));
    }
    db_run("COMMIT");
}

static long offset_at(int64_t time) {
    struct tm parts = {0};

    localtime_r(&(time_t){time}, &parts);
    return parts.tm_gmtoff;
}

/*
 * Returns SQL for the local day of a row, counted from 1970. An hour that spans midnight, as in
 * India, goes to the later day: there, a period that begins at midnight begins with that hour.
 */
static const char *local_day(void) {
    int64_t now = time(NULL), last_second = HOUR_SECONDS - 1,
            hour = now - now % HOUR_SECONDS - (RETENTION_DAYS + 1) * DAY_SECONDS;
    long offset = offset_at(hour + last_second);
    const char *cases = "WHEN hour < 0 THEN 0";

    for (; hour <= now; hour += HOUR_SECONDS)
        if (offset_at(hour + last_second) != offset) {
            cases = scratch_printf("%s WHEN hour < %jd THEN %ld", cases, (intmax_t)hour, offset);
            offset = offset_at(hour + last_second);
        }
    return scratch_printf("(hour + %d + CASE %s ELSE %ld END) / %d", (int)last_second, cases,
                          offset, (int)DAY_SECONDS);
}

static const char *format_day(int64_t day) {
    return scratch_printf("%.10s", timestamp_format_utc(day * DAY_SECONDS, &(Timestamp){0}));
}

/* Calls are counted by the hour, so the time is rounded down to one. */
static bool take_time(json_object *request, const char *key, int64_t *time) {
    const char *text = jtree_get_string(request, key);

    if (*text && !timestamp_parse(text, time))
        return false;
    *time -= *time % HOUR_SECONDS;
    return true;
}

static void query(json_object *request, json_object *reply) {
    const char *const keys[][2] = {{"hour", "hour"},
                                   {"day", local_day()},
                                   {"user", "owner"},
                                   {"server", "server"},
                                   {"tool", "tool"}};
    int64_t since = 0, until = time(NULL) + DAY_SECONDS;
    const char *columns = "", *groups = "";
    AUTO_STRV char **by = NULL;

    if (!take_time(request, "since", &since) || !take_time(request, "until", &until)) {
        jtree_put_string(reply, "error", "the period is no age and no date");
        return;
    }
    jtree_get_strv(request, "by", &by);
    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        if (strv_contains(by, keys[i][0])) {
            columns = scratch_printf("%s%s AS \"%s\", ", columns, keys[i][1], keys[i][0]);
            groups = scratch_printf("%s%s%s", groups, *groups ? ", " : "", keys[i][1]);
        }

    json_object *rows = db_rows(
        scratch_printf(
            "SELECT %sSUM(calls) AS calls, SUM(errors) AS errors, SUM(microseconds) AS "
            "time FROM usage WHERE hour >= $1 AND hour < $2 AND (owner = $3 OR $3 = '') "
            "AND (server = $4 OR $4 = '') GROUP BY %s ORDER BY %scalls DESC, %s LIMIT %d",
            columns, *groups ? groups : "hour - hour", strv_contains(by, "day") ? "\"day\", " : "",
            *groups ? groups : "errors", ROWS_MAX),
        scratch_number(since), scratch_number(until), jtree_get_string(request, "user"),
        jtree_get_string(request, "server"));

    JTREE_FOREACH(row, rows) {
        jtree_put_seconds(row, "seconds", (usec_t)jtree_get_int(row, "time"));
        json_object_object_del(row, "time");
        if (strv_contains(by, "day"))
            jtree_put_string(row, "day", format_day(jtree_get_int(row, "day")));
    }
    jtree_share(reply, "usage", rows);
    jtree_put_int(reply, "since", since);
    jtree_put_int(reply, "until", until);
    jtree_put_bool(reply, "isCut", jtree_length(rows) == ROWS_MAX);
    jtree_put_int(reply, "retentionDays", RETENTION_DAYS);
}

static void answer(json_object *request, json_object *reply) {
    if (jtree_get_int(request, "removed") > 0)
        rename_removed(jtree_get_string(request, "user"), jtree_get_int(request, "removed"));
    else
        query(request, reply);
}

const StoreQuestion usage_question = {answer};
