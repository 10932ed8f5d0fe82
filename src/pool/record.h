/* The log's entries about sessions and calls: a readable line, with fields for the journal. */
#pragma once

#include "pool/session.h"
#include "pool/stats.h"

typedef struct CallRecord {
    Server *server;
    const Session *session; /* NULL under broadcast */
    Slice method, tool;
    Caller caller;
    const char *outcome;
    const char *cause; /* set if it is the relay that failed the call */
    usec_t duration;
} CallRecord;

/* The method or the tool of a request, cut to a size that fits a line. */
typedef struct RecordName {
    char text[128];
} RecordName;

Slice record_name(const Message *m, Field field, RecordName *storage);

/* Logs a failure, and with `audit` every tool call. */
void record_call(const CallRecord *record);

/* Counts and logs a request that the relay has answered in the server's place. */
void record_refused_call(Session *session, const Message *request, Outcome outcome,
                         const char *cause);

/* `event` continues "session ID ...". */
void record_session(const Session *session, const char *event, const char *detail);
