#include "pool/core/stats.h"

#include <stdio.h>
#include <time.h>

static const usec_t bounds[STATS_BUCKETS] = {
    MSEC,   5 * MSEC,    10 * MSEC,  50 * MSEC,   100 * MSEC,  250 * MSEC,   500 * MSEC,
    SECOND, 2500 * MSEC, 5 * SECOND, 10 * SECOND, 60 * SECOND, 600 * SECOND,
};

void stats_count_call(Stats *stats, Outcome outcome, usec_t duration) {
    size_t i = 0;

    while (i < STATS_BUCKETS && duration > bounds[i])
        i++;
    stats->buckets[i]++;
    stats->outcomes[outcome]++;
    stats->total_time += duration;
}

void stats_note_error(Stats *stats, const char *text) {
    RecentError latest = {.time = time(NULL), .count = 1};

    snprintf(latest.message, sizeof latest.message, "%s", text);
    if (strcmp(latest.message, stats->errors[0].message) == 0)
        latest.count += stats->errors[0].count;
    else
        memmove(stats->errors + 1, stats->errors, sizeof stats->errors - sizeof latest);
    stats->errors[0] = latest;
    stats->stderr_tail[0] = '\0';
}

void stats_note_stderr_tail(Stats *stats, Slice lines) {
    lines = slice_skip(lines, lines.size - MIN(lines.size, sizeof stats->stderr_tail - 1));
    snprintf(stats->stderr_tail, sizeof stats->stderr_tail, "%.*s", SLICE_ARGS(lines));
}

void stats_describe(const Stats *stats, json_object *server, bool for_administrator) {
    json_object *errors = jtree_add_object(server, "errors");
    json_object *latency = jtree_add_object(server, "latency");
    json_object *buckets = jtree_add_array(latency, "buckets");
    uint64_t calls = 0;

    for (size_t i = OUTCOME_TOOL_ERROR; i < OUTCOME_COUNT; i++)
        jtree_put_int(errors, outcome_name(i), (int64_t)stats->outcomes[i]);
    for (size_t i = 0; i < STATS_BUCKETS; i++) {
        json_object *bucket = jtree_add_object(buckets, NULL);

        calls += stats->buckets[i];
        jtree_put_seconds(bucket, "upToSeconds", bounds[i]);
        jtree_put_int(bucket, "calls", (int64_t)calls);
    }
    jtree_put_seconds(latency, "totalSeconds", stats->total_time);
    jtree_put_int(server, "calls", (int64_t)(calls + stats->buckets[STATS_BUCKETS]));
    jtree_put_int(server, "starts", (int64_t)stats->starts);
    jtree_put_int(server, "failedStarts", (int64_t)stats->failed_starts);
    jtree_put_int(server, "evictions", (int64_t)stats->evictions);

    jtree_put_int(server, "revivals", (int64_t)stats->revivals);

    if (stats->errors[0].time > 0) {
        json_object *last = jtree_add_object(server, "lastError");

        jtree_put_text(last, "message", slice_of(stats->errors[0].message));
        jtree_put_int(last, "time", stats->errors[0].time);
        if (for_administrator && *stats->stderr_tail)
            jtree_put_lines(last, "stderr", slice_of(stats->stderr_tail));
    }
}

void stats_describe_recent_errors(const Stats *stats, json_object *errors) {
    for (size_t i = STATS_ERRORS_KEPT; i-- > 0;) {
        json_object *out = stats->errors[i].count > 0 ? jtree_add_object(errors, NULL) : NULL;

        jtree_put_text(out, "message", slice_of(stats->errors[i].message));
        jtree_put_int(out, "time", stats->errors[i].time);
        if (stats->errors[i].count > 1)
            jtree_put_int(out, "times", stats->errors[i].count);
    }
}
