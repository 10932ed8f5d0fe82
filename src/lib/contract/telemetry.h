/*
 * The call records that a pool sends to mcp-relay-telemetry. The pool connects, writes a batch of
 * records, and closes.
 *
 * mcp-relay sends the telemetry daemon its settings: "tracesUrl" and "headers" (a list of "Name:
 * value") if spans are exported, "node", and "database" if usage is stored in PostgreSQL.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/outcome.h"
#include "lib/mcp/trace.h"

#define TELEMETRY_DIR "telemetry"
#define RECORDS_SOCKET "records.sock"
#define RECORD_BATCH_MAX (64 * KIB)

typedef enum RecordText {
    RECORD_SERVER,
    RECORD_USER,
    RECORD_METHOD,
    RECORD_TOOL,
    RECORD_ID,
    RECORD_SESSION,
    RECORD_ADDRESS,
    RECORD_TEXTS
} RecordText;

typedef struct CallFacts {
    uint64_t began; /* in microseconds since 1970 */
    usec_t duration;
    usec_t waited, started; /* from `began` until its process was launched, and was ready */
    TraceContext context;   /* of the call's own span; set only if that is to be exported */
    uint8_t parent[8];      /* the parent span's id; zero for none */
    uint8_t outcome;        /* an Outcome */
} CallFacts;

typedef struct CallRecord {
    CallFacts facts;
    Slice texts[RECORD_TEXTS]; /* each is truncated to 255 bytes */
} CallRecord;

void call_record_write(Buffer *out, const CallRecord *record);

/* Consumes one record, which borrows from the batch. Returns false at the end or on corruption. */
bool call_record_take(Slice *batch, CallRecord *record);
