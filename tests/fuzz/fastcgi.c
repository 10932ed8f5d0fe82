/* Records give the same content however they are cut. */
#include "fuzz.h"
#include "lib/http/fcgi.h"
#include "lib/http/head.h"

static int decode(Slice input, size_t step, Buffer *content) {
    FcgiDecoder decoder = {0};
    FcgiPiece piece;
    int r = 0;

    while (r == 0 && input.size > 0)
        for (Slice part = slice_take(&input, step); (r = fcgi_decode(&decoder, &part, &piece)) > 0;)
            buffer_append(content, piece.content);
    return r;
}

static void fuzz(Slice input) {
    AUTO_BUFFER Buffer whole = {0}, cut = {0}, headers = {0};
    int first = decode(input, input.size, &whole), second = decode(input, piece_size(input), &cut);
    RequestHead head;

    assert(first == second && same_bytes(&whole, &cut));
    if (request_head_parse(buffer_slice(&whole), &head) == 0)
        request_head_write_param_headers(&head, buffer_slice(&whole), &headers);
}
