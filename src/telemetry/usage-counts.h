/* Counts of tool calls by hour, user, server and tool, until they are in the database. */
#pragma once

#include "lib/base/clock.h"
#include "lib/contract/telemetry.h"

typedef struct CallCounts {
    uint64_t calls, errors;
    usec_t time;
} CallCounts;

typedef struct UsageRow {
    int64_t hour; /* the start of the hour, in seconds since 1970 */
    const char *user, *server, *tool;
    CallCounts counts;
} UsageRow;

void usage_counts_add(const CallRecord *record);
bool usage_counts_have_changed(void);

/*
 * Beginning a save takes a snapshot of the counts so far. Until the save ends,
 * usage_counts_for_each_being_saved() iterates over that snapshot.
 */
void usage_counts_begin_saving(void);
void usage_counts_for_each_being_saved(void (*take)(const UsageRow *row));
void usage_counts_end_saving(void);

/* Returns the number of calls that were not counted for lack of room. */
uint64_t usage_counts_count_dropped(void);
void usage_counts_clear(void);
