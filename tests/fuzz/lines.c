/* A server's output is the same lines however it is cut, and no event has a line end inside. */
#include "fuzz.h"
#include "lib/http/sse.h"
#include "lib/mcp/line-reader.h"

#define LIMIT 100

static void read_lines(Slice input, size_t step, Buffer *seen) {
    CLEANUP(line_reader_clear) LineReader reader;

    line_reader_init(&reader);
    while (input.size > 0)
        for (Slice part = slice_take(&input, step); part.size > 0;) {
            LineKind kind = line_reader_feed(&reader, &part, LIMIT);

            if (kind == LINE_INCOMPLETE)
                continue;
            assert(line_reader_text(&reader).size <= LIMIT);
            buffer_append_char(seen, (char)kind);

            /* An id that is no JSON is of no use to anyone. */
            Slice text = kind == LINE_JSON ? line_reader_text(&reader)
                                           : salvage_id(line_reader_salvage(&reader));
            buffer_append(seen, kind == LINE_JSON || jtext_is_valid(text) ? text : SLICE(""));
            line_reader_clear(&reader);
        }
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer whole = {0}, cut = {0}, data = {0};
    SseEncoder encoder = {0};

    read_lines(input, input.size, &whole);
    read_lines(input, piece_size(input), &cut);
    assert(same_bytes(&whole, &cut));

    for (size_t step = piece_size(input); input.size > 0;)
        sse_write_data(&encoder, &data, slice_take(&input, step));
    assert(data.size == 0 ||
           (!memchr(data.data, '\n', data.size) && !memchr(data.data, '\r', data.size)));
}
