/* A server's counters since the pool started, for 'mcp-relay status' and the metrics. */
#pragma once

#include "lib/json/json-tree.h"
#include "lib/mcp/outcome.h"

#define STATS_BUCKETS 13

#define STATS_ERRORS_KEPT 10

typedef struct RecentError {
    char message[256];
    time_t time;
    unsigned count; /* in a row */
} RecentError;

typedef struct Stats {
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t buckets[STATS_BUCKETS + 1]; /* latency histogram; the last has no upper bound */
    usec_t total_time;
    uint64_t starts, failed_starts, evictions, revivals;
    RecentError errors[STATS_ERRORS_KEPT]; /* the latest first */
    char stderr_tail[2048];                /* of the process that the latest error is about */
} Stats;

void stats_count_call(Stats *stats, Outcome outcome, usec_t duration);
void stats_note_error(Stats *stats, const char *text);

/* Call after stats_note_error(), which clears the tail. */
void stats_note_stderr_tail(Stats *stats, Slice lines);

/* A server's stderr may hold anything, so only the administrator gets it. */
void stats_describe(const Stats *stats, json_object *server, bool for_administrator);

/* Appends the "message" and "time" of each, the oldest first, and for a repeated one its "times".
 */
void stats_describe_recent_errors(const Stats *stats, json_object *errors);
