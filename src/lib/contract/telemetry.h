/*
 * What the pools and the hub send to mcp-relay-telemetry. A connection carries one of two things: a
 * batch of records, after which it is closed; or a request of approval.h, which begins with "{".
 *
 * mcp-relay sends the telemetry daemon its settings: "tracesUrl" and "headers" (a list of "Name:
 * value") if spans are exported, "node", "database" if it stores in PostgreSQL, "recordKeep" in
 * seconds, "recordSize", "notifyUrl", and "publicUrl" if there is a portal.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/outcome.h"
#include "lib/mcp/trace.h"

#define TELEMETRY_DIR "telemetry"
#define RECORDS_SOCKET "records.sock"

/* The most that is recorded of a call's arguments, and of its result. */
#define RECORD_BODY_MAX (64 * KIB)
/* An upper bound on the size of a record without its bodies. */
#define RECORD_HEAD_MAX (4 * KIB)
/* It must fit in a socket's buffer. */
#define RECORD_BATCH_MAX (2 * RECORD_BODY_MAX + 2 * RECORD_HEAD_MAX)

/* Begins a batch. */
typedef struct BatchHead {
    uint32_t zero;         /* which tells it from a request */
    uint32_t size;         /* of the whole batch; one that comes short is sent again */
    uint64_t n_unrecorded; /* calls that the sender has had no room for, since its last batch */
} BatchHead;

typedef enum RecordKind {
    RECORD_OF_CALL,
    RECORD_OF_BROADCAST, /* a tool call whose outcome is not known */
    /* For `notify`. They have only a server, and perhaps a tool. */
    RECORD_OF_WITHHELD_TOOL,
    RECORD_OF_SERVER_DOWN,
    RECORD_OF_SERVER_UP,
} RecordKind;

typedef enum RecordText {
    RECORD_SERVER,
    RECORD_USER,
    RECORD_METHOD,
    RECORD_TOOL,
    RECORD_ID,
    RECORD_SESSION,
    RECORD_ADDRESS,
    /* The rest are in no span. */
    RECORD_APP,
    RECORD_CAUSE,
    RECORD_APPROVAL,
    RECORD_APPROVER,
    RECORD_TEXTS
} RecordText;

typedef enum RecordBody { RECORD_ARGUMENTS, RECORD_RESULT, RECORD_BODIES } RecordBody;

typedef struct CallFacts {
    uint64_t began; /* in microseconds since 1970 */
    usec_t duration;
    usec_t waited, started; /* from `began` until its process was launched, and was ready */
    TraceContext context;   /* of the call's own span; set only if that is to be exported */
    uint8_t parent[8];      /* the parent span's id; zero for none */
    uint8_t kind;           /* a RecordKind */
    uint8_t is_audited;     /* it goes into the call record */
    uint8_t cut_bodies;     /* a bit for each RecordBody that is not whole */
    uint8_t outcome;        /* an Outcome */
} CallFacts;

typedef struct CallRecord {
    CallFacts facts;
    Slice texts[RECORD_TEXTS];   /* each is truncated to 255 bytes */
    Slice bodies[RECORD_BODIES]; /* JSON, unless it is cut */
} CallRecord;

void call_record_write(Buffer *out, const CallRecord *record);

/* Consumes one record, which borrows from the batch. Returns false at the end or on corruption. */
bool call_record_take(Slice *batch, CallRecord *record);
