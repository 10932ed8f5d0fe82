/* What a server has done since the pool started, for 'mcp-relay status' and the metrics. */
#pragma once

#include "base/json.h"

/* How a call ended. The names are in metrics and in the journal, so they stay as they are. */
typedef enum Outcome {
    OUTCOME_OK,
    OUTCOME_CANCELLED,
    /* The rest count as errors. */
    OUTCOME_TOOL_ERROR,
    OUTCOME_SERVER_ERROR,
    OUTCOME_TIMEOUT,
    OUTCOME_BAD_REPLY,
    OUTCOME_START_FAILED,
    OUTCOME_CLOSED,
    OUTCOME_REFUSED,
    OUTCOME_STATE_LOST,
    OUTCOME_COUNT,
} Outcome;

extern const char *const outcome_names[OUTCOME_COUNT];

#define STATS_BUCKETS 13

typedef struct Stats {
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t buckets[STATS_BUCKETS + 1]; /* the last is for all that take longer */
    usec_t total_time;
    uint64_t starts, failed_starts, evictions, revivals;
    char last_error[256];
    time_t last_error_time;
} Stats;

void stats_count_call(Stats *stats, Outcome outcome, usec_t duration);
void stats_note_error(Stats *stats, const char *text);
void stats_describe(const Stats *stats, json_object *server);
