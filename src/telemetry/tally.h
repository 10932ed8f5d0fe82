/* Counts of tool calls by hour, user, server and tool, until they are in the database. */
#pragma once

#include "base/clock.h"
#include "protocol/link/call-record.h"

typedef struct Counts {
    uint64_t calls, errors;
    usec_t time;
} Counts;

typedef struct Row {
    int64_t hour; /* its start, in seconds since 1970 */
    const char *user, *server, *tool;
    Counts counts;
} Row;

void tally_add(const CallRecord *record);
bool tally_has_news(void);

/* Sets aside what has been counted so far. Until the last, the second goes through it. */
void tally_begin_saving(void);
void tally_for_each_being_saved(void (*take)(const Row *row));
void tally_end_saving(void);

/* Calls for which there was no room. */
uint64_t tally_count_dropped(void);
void tally_clear(void);
