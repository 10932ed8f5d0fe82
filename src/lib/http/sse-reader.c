#include "lib/http/sse-reader.h"

#include "lib/base/text.h"

#define TEXT_MAX (4 * KIB)
#define RETRY_MAX (3600 * SECOND)

void sse_reader_init(SseReader *r) {
    *r = (SseReader){0};
    line_reader_init(&r->data);
}

void sse_reader_clear(SseReader *r) {
    sse_reader_restart(r);
    buffer_clear(&r->last_id);
}

static void begin_event(SseReader *r) {
    line_reader_clear(&r->data);
    *r->type = '\0';
    r->has_data = r->has_id = r->is_complete = false;
}

void sse_reader_restart(SseReader *r) {
    begin_event(r);
    buffer_clear(&r->text);
    buffer_clear(&r->next_id);
    r->field = SSE_NAME;
    r->has_begun = r->skips_space = r->skips_lf = false;
}

/* Keeps one byte beyond TEXT_MAX, so that an overflow can be detected. */
static void keep_text(SseReader *r, Slice part) {
    buffer_append(&r->text, slice_head(part, TEXT_MAX + 1 - r->text.size));
}

static void begin_value(SseReader *r, size_t limit) {
    static const char *const names[] = {[SSE_DATA] = "data", "event", "id", "retry"};
    Slice name = r->has_begun ? buffer_slice(&r->text) : text_skip_bom(buffer_slice(&r->text));

    for (r->field = SSE_DATA; r->field < SSE_OTHER && !slice_is(name, names[r->field]);)
        r->field++;
    if (r->field == SSE_DATA && r->has_data)
        line_reader_feed_all(&r->data, SLICE(" "), limit);
    r->has_data |= r->field == SSE_DATA;
    r->skips_space = true;
    buffer_reset(&r->text);
}

static void take_part(SseReader *r, Slice part, size_t limit) {
    Slice name;

    if (r->field == SSE_NAME) {
        bool has_ended = slice_split(&part, ':', &name);

        keep_text(r, name);
        if (has_ended)
            begin_value(r, limit);
    }
    if (part.size > 0 && r->skips_space)
        slice_eat(&part, SLICE(" "));
    else if (part.size == 0)
        return;
    r->skips_space = false;
    if (r->field == SSE_DATA)
        line_reader_feed_all(&r->data, part, limit);
    else if (r->field != SSE_OTHER)
        keep_text(r, part);
}

static void end_field(SseReader *r) {
    Slice value = buffer_slice(&r->text);
    uint64_t msec;

    if (r->field == SSE_EVENT) {
        value = slice_head(value, sizeof r->type - 1);
        slice_copy_to(r->type, value);
        r->type[value.size] = '\0';
    } else if (r->field == SSE_ID) {
        /* An unusable id clears the last one: resuming from that would repeat this event. */
        buffer_reset(&r->next_id);
        buffer_append(&r->next_id,
                      value.size <= TEXT_MAX && text_is_printable(value) ? value : SLICE_NONE);
        r->has_id = true;
    } else if (r->field == SSE_RETRY && decimal_parse(value, &msec))
        r->retry = MAX(MIN(msec, RETRY_MAX / MSEC), 1) * MSEC;
}

static LineKind end_event(SseReader *r, size_t limit) {
    LineKind kind = line_reader_finish(&r->data, limit);

    if (r->has_id) {
        buffer_reset(&r->last_id);
        buffer_append(&r->last_id, buffer_slice(&r->next_id));
    }
    r->is_complete = true;
    return kind == LINE_TOO_LARGE || line_reader_text(&r->data).size > 0 ? kind : LINE_INCOMPLETE;
}

static LineKind end_line(SseReader *r, size_t limit) {
    bool is_blank = r->field == SSE_NAME && r->text.size == 0;

    if (r->field == SSE_NAME)
        begin_value(r, limit);
    end_field(r);
    buffer_reset(&r->text);
    r->field = SSE_NAME;
    r->has_begun = true;
    return is_blank ? end_event(r, limit) : LINE_INCOMPLETE;
}

/* Scans in small windows, so that a stream with only LF or only CR takes linear time. */
static Slice take_line(Slice *input) {
    for (size_t size = 0; size < input->size;) {
        Slice window = slice_head(slice_skip(*input, size), 256);
        const char *lf = memchr(window.data, '\n', window.size);
        const char *end =
            memchr(window.data, '\r', lf ? (size_t)(lf - window.data) : window.size) ?: lf;

        if (end)
            return slice_take(input, end - input->data);
        size += window.size;
    }
    return slice_take(input, input->size);
}

LineKind sse_reader_feed(SseReader *r, Slice *input, size_t limit) {
    LineKind kind = LINE_INCOMPLETE;

    while (kind == LINE_INCOMPLETE && input->size > 0) {
        if (r->is_complete)
            begin_event(r);
        if (r->skips_lf)
            slice_eat(input, SLICE("\n"));
        r->skips_lf = false;
        take_part(r, take_line(input), limit);
        if (input->size == 0)
            break;
        r->skips_lf = slice_take(input, 1).data[0] == '\r';
        kind = end_line(r, limit);
    }
    return kind;
}
