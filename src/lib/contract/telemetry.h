/*
 * What a pool tells mcp-relay-telemetry of its calls. It connects, writes a batch of records, and
 * closes.
 *
 * Its settings come from mcp-relay: "tracesUrl" and "headers" (a list of "Name: value") if spans
 * are exported, "node", and "database" if usage is in PostgreSQL.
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
    usec_t waited, started; /* for room, and then for its process to answer; from `began` */
    TraceContext context;   /* of its own span; not set unless that is to be exported */
    uint8_t parent[8];      /* zero for none */
    uint8_t outcome;        /* an Outcome */
} CallFacts;

typedef struct CallRecord {
    CallFacts facts;
    Slice texts[RECORD_TEXTS]; /* each is cut to 255 bytes */
} CallRecord;

void call_record_write(Buffer *out, const CallRecord *record);

/* Takes one off the front, and borrows from it. False at the end, or if the rest is damaged. */
bool call_record_take(Slice *batch, CallRecord *record);
