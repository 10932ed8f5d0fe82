/*
 * Sends call records to mcp-relay-telemetry in batches. It never blocks, and its queue is bounded.
 */
#pragma once

#include "lib/audit/call-log.h"
#include "lib/base/timer.h"
#include "lib/contract/telemetry.h"

typedef struct Recorder {
    const char *dir; /* the socket's directory; NULL if root passes a descriptor instead */
    int dir_fd;      /* from recorder_set_dir(), or -1 */
    List batches;
    size_t n_batches, size;
    Alarm next;
    bool has_begun; /* at least one record has been added */
    uint64_t dropped_calls, dropped_spans;
    uint64_t unrecorded_calls, unreported; /* audited calls that were dropped; not in a batch yet */
} Recorder;

/* recorder_clear() first sends what it can, and accepts a zeroed Recorder. */
int recorder_init(Recorder *r, const char *dir);
void recorder_clear(Recorder *r);

/* Takes ownership of `fd`. */
void recorder_set_dir(Recorder *r, int fd);

void recorder_add(Recorder *r, const CallRecord *record);
/* For `notify`. */
void recorder_add_event(Recorder *r, RecordKind kind, const char *server, Slice tool);
void recorder_flush(Recorder *r);

/* Returns a new connection to mcp-relay-telemetry, or a negative errno. */
int recorder_connect(const Recorder *r);

/* The record of a call that has just ended. It borrows from the entry, and from `storage`. */
CallRecord call_record_of(const char *server, const CallLogEntry *entry, Outcome outcome,
                          bool is_audited, SessionIdText *storage);
