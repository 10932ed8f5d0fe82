/*
 * Sends call records to mcp-relay-telemetry in batches. It never blocks, and its queue is bounded.
 */
#pragma once

#include "lib/base/timer.h"
#include "lib/contract/telemetry.h"

typedef struct Recorder {
    const char *dir; /* the socket's directory; NULL if root passes a descriptor instead */
    int dir_fd;      /* from recorder_set_dir(), or -1 */
    List batches;
    size_t n_batches;
    Alarm next;
    bool has_begun; /* at least one record has been added */
    uint64_t dropped_calls, dropped_spans;
} Recorder;

/* recorder_clear() first sends what it can, and accepts a zeroed Recorder. */
int recorder_init(Recorder *r, const char *dir);
void recorder_clear(Recorder *r);

/* Takes ownership of `fd`. */
void recorder_set_dir(Recorder *r, int fd);

void recorder_add(Recorder *r, const CallRecord *record);
/* For a tool call that has reached no server. */
void recorder_add_refusal(Recorder *r, Slice server, Slice user, Slice tool, Outcome outcome);
void recorder_flush(Recorder *r);
