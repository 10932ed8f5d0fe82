/* Reads server-sent events as their bytes arrive, in bounded memory. */
#pragma once

#include "lib/mcp/line-reader.h"

typedef enum SseField { SSE_NAME, SSE_DATA, SSE_EVENT, SSE_ID, SSE_RETRY, SSE_OTHER } SseField;

typedef struct SseReader {
    /* The type and data of the event just completed. Data lines are joined with spaces. */
    char type[32];
    LineReader data;

    /* These two persist across connections. The id is safe to send in a header. */
    Buffer last_id;
    usec_t retry; /* the server's reconnection time, or 0 */

    SseField field;
    Buffer text; /* of the field's name, or its value unless that is data */
    Buffer next_id;
    bool has_begun, has_data, has_id, is_complete, skips_space, skips_lf;
} SseReader;

void sse_reader_init(SseReader *r);
void sse_reader_clear(SseReader *r);

/* For a new connection: discards a partly received event. */
void sse_reader_restart(SseReader *r);

/* Consumes input up to the end of one event that has data, and returns the kind of that data. */
LineKind sse_reader_feed(SseReader *r, Slice *input, size_t limit);
