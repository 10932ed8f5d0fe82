#include "lib/http/sse.h"

/* The official clients try twice, and the two tries should span a restart of nginx. */
#define RETRY_MSEC 1500

static const struct {
    const char *bytes, *replacement;
} line_ends[] = {
    {"\n", " "},
    {"\r", " "},
    {"\xc2\x85", "\\u0085"},
    {"\xe2\x80\xa8", "\\u2028"},
    {"\xe2\x80\xa9", "\\u2029"},
};

static const bool begins_line_end[256] = {
    ['\n'] = true, ['\r'] = true, [0xc2] = true, [0xe2] = true};

void sse_begin_event(Buffer *out, const char *type) {
    buffer_append(out, SLICE("event: "));
    buffer_append(out, slice_of(type));
    buffer_append(out, SLICE("\ndata: "));
}

static void release_held(SseEncoder *e, Buffer *out) {
    buffer_append(out, (Slice){e->held, e->n_held});
    e->n_held = 0;
}

/* Returns true if the byte begins or continues a line end, and so was consumed. */
static bool offer_byte(SseEncoder *e, Buffer *out, char c) {
    char bytes[3] = {e->held[0], e->held[1]};
    Slice candidate = {bytes, e->n_held + 1U};

    bytes[e->n_held] = c;
    for (size_t i = 0; i < ELEMENTSOF(line_ends); i++) {
        if (slice_is(candidate, line_ends[i].bytes)) {
            buffer_append(out, slice_of(line_ends[i].replacement));
            e->n_held = 0;
            return true;
        }
        if (slice_starts_with(slice_of(line_ends[i].bytes), candidate)) {
            e->held[e->n_held++] = c;
            return true;
        }
    }
    release_held(e, out);
    return false;
}

void sse_write_data(SseEncoder *e, Buffer *out, Slice part) {
    while (part.size > 0) {
        size_t plain = 0;

        while (e->n_held == 0 && plain < part.size && !begins_line_end[(uint8_t)part.data[plain]])
            plain++;
        buffer_append(out, slice_take(&part, plain));
        if (part.size > 0 && offer_byte(e, out, part.data[0]))
            part = slice_skip(part, 1);
    }
}

void sse_write_priming(Buffer *out, Slice id, bool is_closing) {
    buffer_printf(out, "id: %.*s\n", SLICE_ARGS(id));
    if (is_closing)
        buffer_printf(out, "retry: %d\n", RETRY_MSEC);
    buffer_append(out, SLICE("data: \n\n"));
}

void sse_end_event(SseEncoder *e, Buffer *out, Slice id) {
    release_held(e, out);
    if (id.size > 0) {
        buffer_append(out, SLICE("\nid: "));
        buffer_append(out, id);
    }
    buffer_append(out, SLICE("\n\n"));
}

void sse_abandon_event(SseEncoder *e, Buffer *out) {
    e->n_held = 0;
    buffer_append(out, SLICE("\nevent: truncated\n\n"));
}

void sse_write_event(Buffer *out, const char *type, Slice data) {
    SseEncoder e = {0};

    sse_begin_event(out, type);
    sse_write_data(&e, out, data);
    sse_end_event(&e, out, SLICE_NONE);
}

void sse_write_comment(Buffer *out, const char *text, bool follows_id) {
    buffer_printf(out, ": %s\n%s", text, follows_id ? "" : "\n");
}
