/*
 * Writes server-sent events. An event's data may come in parts, and stays on one line for every
 * parser: U+0085, U+2028 and U+2029, which some treat as line ends, become JSON \u escapes.
 */
#pragma once

#include "lib/base/buffer.h"

/* A zeroed encoder is ready for use. */
typedef struct SseEncoder {
    char held[2]; /* the end of the last part, if it may begin one of those characters */
    uint8_t n_held;
} SseEncoder;

void sse_begin_event(Buffer *out, const char *type);
void sse_write_data(SseEncoder *e, Buffer *out, Slice part);

/* `id` may be absent. It comes last, so that an event that is cut short has none. */
void sse_end_event(SseEncoder *e, Buffer *out, Slice id);

/*
 * An event with no data, which gives a client an id to resume from. It has a "retry" field only if
 * `is_closing`, since some releases of the Java SDK end the stream at a "retry" line.
 */
void sse_write_priming(Buffer *out, Slice id, bool is_closing);

/* Ends an event whose data will not be completed, under a type that no client listens for. */
void sse_abandon_event(SseEncoder *e, Buffer *out);

void sse_write_event(Buffer *out, const char *type, Slice data);

/* After an id, the Python SDK up to 1.22 treats a blank line as an empty message, so omit it. */
void sse_write_comment(Buffer *out, const char *text, bool follows_id);
