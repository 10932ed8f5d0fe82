#include "lib/mcp/line-reader.h"

#include "lib/base/text.h"

void line_reader_init(LineReader *r) {
    envelope_init(&r->envelope);
    r->salvage = (Salvage){0};
    r->overflowed = r->lacked_memory = r->ends_in_cr = false;
}

void line_reader_clear(LineReader *r) {
    envelope_clear(&r->envelope);
    line_reader_init(r);
}

static void line_reader_overflow(LineReader *r) {
    line_reader_salvage(r);
    envelope_clear(&r->envelope);
    r->overflowed = true;
}

LineKind line_reader_feed(LineReader *r, Slice *input, size_t limit) {
    Slice part;
    bool complete = slice_split(input, '\n', &part);

    if (part.size > 0)
        r->ends_in_cr = !complete && part.data[part.size - 1] == '\r';
    if (complete && part.size > 0 && part.data[part.size - 1] == '\r')
        part.size--;

    /* One byte more may turn out to be the CR of a CRLF that came in two parts. */
    if (!r->overflowed && (envelope_size(&r->envelope) + part.size > limit + 1 ||
                           (r->lacked_memory = envelope_feed(&r->envelope, part) < 0)))
        line_reader_overflow(r);
    if (r->overflowed)
        salvage_feed(&r->salvage, part);

    return complete ? line_reader_finish(r, limit) : LINE_INCOMPLETE;
}

void line_reader_feed_all(LineReader *r, Slice input, size_t limit) {
    for (bool more = true; more;) {
        Slice part;

        more = slice_split(&input, '\n', &part);
        line_reader_feed(r, &part, limit);
        if (more)
            line_reader_feed(r, &SLICE(" "), limit);
    }
}

LineKind line_reader_finish(LineReader *r, size_t limit) {
    if (!r->overflowed && ((r->lacked_memory = envelope_finish(&r->envelope) < 0) ||
                           envelope_size(&r->envelope) > limit + r->ends_in_cr))
        line_reader_overflow(r);
    if (r->overflowed)
        return LINE_TOO_LARGE;
    return envelope_is_json(&r->envelope) ? LINE_JSON : LINE_TEXT;
}

LineKind line_reader_replace(LineReader *r, const Buffer *text, size_t limit) {
    if ((r->lacked_memory = text->failed)) {
        line_reader_overflow(r);
        return LINE_TOO_LARGE;
    }
    line_reader_clear(r);
    line_reader_feed_all(r, buffer_slice(text), limit);
    return line_reader_finish(r, limit);
}

Slice line_reader_text(const LineReader *r) {
    Slice text = blob_slice(r->envelope.blob);

    slice_eat(&text, SLICE(UTF8_BOM));
    while (text.size > 0 && char_is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

const Salvage *line_reader_salvage(LineReader *r) {
    salvage_feed(&r->salvage, blob_slice(r->envelope.blob));
    return &r->salvage;
}
