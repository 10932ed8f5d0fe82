#include "injector/response-body.h"

#include "injector/http-head.h"

/* Tells zlib to accept either header. */
#define GZIP_OR_ZLIB (MAX_WBITS + 32)

#define FRAME_EXTENSION_BITS 0x70

static void stop_inflating(ResponseBody *b) {
    if (b->is_compressed)
        inflateEnd(&b->inflater);
    b->is_compressed = false;
}

bool response_body_begin(ResponseBody *b, Slice coding) {
    stop_inflating(b);
    if (coding.size == 0 || slice_is_nocase(coding, "identity"))
        return true;
    b->inflater = (z_stream){0};
    b->is_compressed = (slice_is_nocase(coding, "gzip") || slice_is_nocase(coding, "x-gzip") ||
                        slice_is_nocase(coding, "deflate")) &&
                       inflateInit2(&b->inflater, GZIP_OR_ZLIB) == Z_OK;
    return b->is_compressed;
}

static void pass_on(ResponseBody *b, Slice bytes, bool is_last, Buffer *out) {
    AUTO_BUFFER Buffer chunk = {0};

    (is_last ? redactor_finish : redactor_feed)(&b->redactor, bytes, b->is_chunked ? &chunk : out);
    http_write_chunk(out, buffer_slice(&chunk));
    out->failed |= chunk.failed;
}

bool response_body_feed(ResponseBody *b, Slice bytes, Buffer *out) {
    z_stream *z = &b->inflater;
    char plain[16 * KIB];

    if (!b->is_compressed) {
        pass_on(b, bytes, false, out);
        return true;
    }
    z->next_in = (Bytef *)bytes.data;
    z->avail_in = (uInt)bytes.size;
    do {
        z->next_out = (Bytef *)plain;
        z->avail_out = sizeof plain;

        int result = inflate(z, Z_SYNC_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return false;
        pass_on(b, (Slice){plain, sizeof plain - z->avail_out}, false, out);
        /* Another gzip member may follow. */
        if (result == Z_STREAM_END)
            inflateReset(z);
    } while (z->avail_in > 0 || z->avail_out == 0);
    return true;
}

bool response_body_end(ResponseBody *b, Buffer *out) {
    if (b->is_compressed && b->inflater.total_in > 0)
        return false;
    stop_inflating(b);
    pass_on(b, SLICE_NONE, true, out);
    if (b->is_chunked)
        buffer_append(out, HTTP_LAST_CHUNK);
    return true;
}

/* RFC 6455, section 5.2. Returns false while the header is incomplete. */
static bool parse_frame_head(ResponseBody *b) {
    uint8_t second = b->frame_head[1], length = second & 0x7f;
    size_t n_length_bytes = length == 127 ? 8 : length == 126 ? 2 : 0;

    if (b->frame_head_size < 2 || b->frame_head_size < 2 + n_length_bytes + (second & 0x80 ? 4 : 0))
        return false;
    b->frame_rest = n_length_bytes > 0 ? 0 : length;
    for (size_t i = 0; i < n_length_bytes; i++)
        b->frame_rest = b->frame_rest << 8 | b->frame_head[2 + i];
    return true;
}

/* Frames are parsed only to find their ends, where the redactor must not hold anything back. */
bool response_body_feed_frames(ResponseBody *b, Slice bytes, Buffer *out) {
    b->redactor.keeps_size = true;
    while (bytes.size > 0) {
        Slice part = slice_take(&bytes, b->frame_rest > 0 ? MIN(b->frame_rest, bytes.size) : 1);

        if (b->frame_rest > 0) {
            b->frame_rest -= part.size;
        } else {
            b->frame_head[b->frame_head_size++] = (uint8_t)part.data[0];
            if (b->frame_head[0] & FRAME_EXTENSION_BITS)
                return false;
            if (parse_frame_head(b))
                b->frame_head_size = 0;
        }
        (b->frame_rest > 0 || b->frame_head_size > 0 ? redactor_feed
                                                     : redactor_finish)(&b->redactor, part, out);
    }
    return true;
}

void response_body_clear(ResponseBody *b) {
    stop_inflating(b);
    redactor_clear(&b->redactor);
}
