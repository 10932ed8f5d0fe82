/* A remote server's stream is the same events however it is cut, and its ids are fit for a header.
 */
#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/http/sse-reader.h"

#define LIMIT 100

static void read_events(Slice input, size_t step, Buffer *seen) {
    CLEANUP(sse_reader_clear) SseReader reader;

    sse_reader_init(&reader);
    while (input.size > 0)
        for (Slice part = slice_take(&input, step); part.size > 0;) {
            LineKind kind = sse_reader_feed(&reader, &part, LIMIT);
            Slice data = line_reader_text(&reader.data);

            if (kind == LINE_INCOMPLETE)
                continue;
            assert(data.size <= LIMIT && text_is_printable(buffer_slice(&reader.last_id)));
            assert(data.size == 0 || !memchr(data.data, '\n', data.size));
            buffer_printf(seen, "%d %s %s %llu ", kind, reader.type, buffer_string(&reader.last_id),
                          (unsigned long long)reader.retry);
            buffer_append(seen, data);
        }
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer whole = {0}, cut = {0};

    read_events(input, input.size, &whole);
    read_events(input, piece_size(input), &cut);
    assert(same_bytes(&whole, &cut));
}
