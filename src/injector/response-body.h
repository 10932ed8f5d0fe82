/* Passes on the body of a response without any key in it: decompressed, redacted and reframed. */
#pragma once

#include <zlib.h>

#include "injector/redactor.h"

typedef struct ResponseBody {
    Redactor redactor;
    bool is_chunked;    /* the output is chunked */
    bool is_compressed; /* if so, `inflater` is in use */
    z_stream inflater;
    uint8_t frame_head[14]; /* the part of a WebSocket frame header read so far */
    size_t frame_head_size;
    uint64_t frame_rest;
} ResponseBody;

/* `coding` is the Content-Encoding, which may be absent. Returns false if it is not supported. */
bool response_body_begin(ResponseBody *b, Slice coding);

/* These two return false if the data does not decompress. It may grow a thousandfold. */
bool response_body_feed(ResponseBody *b, Slice bytes, Buffer *out);
bool response_body_end(ResponseBody *b, Buffer *out);

/*
 * For everything after a WebSocket handshake. Each frame keeps its size. Returns false for a frame
 * that uses an extension.
 */
bool response_body_feed_frames(ResponseBody *b, Slice bytes, Buffer *out);

void response_body_clear(ResponseBody *b);
