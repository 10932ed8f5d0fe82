/* Passes the body of a response on with no key in it: decompressed, redacted, and framed anew. */
#pragma once

#include <zlib.h>

#include "injector/redactor.h"

typedef struct ResponseBody {
    Redactor redactor;
    bool is_chunked;    /* on its way out */
    bool is_compressed; /* then `inflater` is in use */
    z_stream inflater;
    uint8_t frame_head[14]; /* of a WebSocket frame, as far as it has come */
    size_t frame_head_size;
    uint64_t frame_rest;
} ResponseBody;

/* For a Content-Encoding, which may be absent. False for one that it cannot read. */
bool response_body_begin(ResponseBody *b, Slice coding);

/* These two fail for data that does not decompress. It may grow a thousandfold. */
bool response_body_feed(ResponseBody *b, Slice bytes, Buffer *out);
bool response_body_end(ResponseBody *b, Buffer *out);

/* For all that follows a WebSocket handshake. Each frame keeps its size. False for one of an
 * extension. */
bool response_body_feed_frames(ResponseBody *b, Slice bytes, Buffer *out);

void response_body_clear(ResponseBody *b);
