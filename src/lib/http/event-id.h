/*
 * The id of a server-sent event, which a client sends back as Last-Event-ID:
 *
 *     [SESSION-]STREAM.POSITION[.PENDING]
 *
 * SESSION is present on HTTP+SSE, where nothing else in a reconnect identifies the session. PENDING
 * is the ids of the requests that the stream has yet to answer, in hex, so that even a pool that
 * has forgotten the stream leaves no client waiting.
 */
#pragma once

#include "lib/base/buffer.h"

#define EVENT_PENDING_MAX 128

/* POST streams have odd numbers, and GET streams even ones. 1 and 0 stand for "no stream". */
enum { STREAM_NO_GET, STREAM_NO_CALLS };

static inline bool stream_number_is_for_calls(uint64_t number) {
    return number & STREAM_NO_CALLS;
}

/* A position counts a stream's messages. */
typedef struct EventCursor {
    uint64_t stream, position;
} EventCursor;

typedef struct EventId {
    Slice session;
    EventCursor cursor;
    Slice pending; /* a JSON array of request ids; null stands for those that do not fit */
} EventId;

void event_id_write(Buffer *out, const EventId *id);
bool event_id_parse(Slice text, EventId *id, char pending[static EVENT_PENDING_MAX]);
