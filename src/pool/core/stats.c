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
    snprintf(stats->last_error, sizeof stats->last_error, "%s", text);
    stats->last_error_time = time(NULL);
    stats->last_words[0] = '\0';
}

void stats_note_last_words(Stats *stats, Slice lines) {
    lines = slice_skip(lines, lines.size - MIN(lines.size, sizeof stats->last_words - 1));
    snprintf(stats->last_words, sizeof stats->last_words, "%.*s", SLICE_ARGS(lines));
}

void stats_describe(const Stats *stats, json_object *server, bool for_administrator) {
    json_object *errors = json_add_object(server, "errors");
    json_object *latency = json_add_object(server, "latency");
    json_object *buckets = json_add_array(latency, "buckets");
    uint64_t calls = 0;

    for (size_t i = OUTCOME_TOOL_ERROR; i < OUTCOME_COUNT; i++)
        json_put_int(errors, outcome_name(i), (int64_t)stats->outcomes[i]);
    for (size_t i = 0; i < STATS_BUCKETS; i++) {
        json_object *bucket = json_add_object(buckets, NULL);

        calls += stats->buckets[i];
        json_put_seconds(bucket, "upToSeconds", bounds[i]);
        json_put_int(bucket, "calls", (int64_t)calls);
    }
    json_put_seconds(latency, "totalSeconds", stats->total_time);
    json_put_int(server, "calls", (int64_t)(calls + stats->buckets[STATS_BUCKETS]));
    json_put_int(server, "starts", (int64_t)stats->starts);
    json_put_int(server, "failedStarts", (int64_t)stats->failed_starts);
    json_put_int(server, "evictions", (int64_t)stats->evictions);

    json_put_int(server, "revivals", (int64_t)stats->revivals);

    if (stats->last_error_time > 0) {
        json_object *last = json_add_object(server, "lastError");

        json_put_text(last, "message", slice_of(stats->last_error));
        json_put_int(last, "time", stats->last_error_time);
        if (for_administrator && *stats->last_words)
            json_put_lines(last, "stderr", slice_of(stats->last_words));
    }
}
