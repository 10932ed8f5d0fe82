/* Sends call records to mcp-relay-telemetry in batches. It never waits, and holds a bounded amount.
 */
#pragma once

#include "lib/base/timer.h"
#include "lib/contract/telemetry.h"

typedef struct Recorder {
    const char *dir; /* that holds the socket; NULL if root hands it over */
    int dir_fd;      /* as handed over, or -1 */
    List batches;
    size_t n_batches;
    Alarm next;
    bool has_begun; /* it has had a record */
    uint64_t dropped_calls, dropped_spans;
} Recorder;

/* A zeroed one can be cleared. That sends what it can. */
int recorder_init(Recorder *r, const char *dir);
void recorder_clear(Recorder *r);

/* Takes the descriptor. */
void recorder_set_dir(Recorder *r, int fd);

void recorder_add(Recorder *r, const CallRecord *record);
/* For a tool call that has reached no server. */
void recorder_add_refusal(Recorder *r, Slice server, Slice user, Slice tool, Outcome outcome);
void recorder_flush(Recorder *r);
