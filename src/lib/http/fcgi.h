/* FastCGI records, for a responder that must not block. */
#pragma once

#include <fastcgi.h>

#include "lib/base/queue.h"

/* A zeroed decoder is ready for a connection. */
typedef struct FcgiDecoder {
    FCGI_Header header;
    uint8_t header_size, padding_left;
    uint16_t content_left;
} FcgiDecoder;

/* A record's content, or as much of it as has arrived. It is empty only if the record is. */
typedef struct FcgiPiece {
    uint8_t type;
    uint16_t request_id;
    Slice content;
    bool ends_record;
} FcgiPiece;

/* Consumes input. Returns 1 with a piece, 0 when it needs more input, or -EBADMSG. */
int fcgi_decode(FcgiDecoder *d, Slice *input, FcgiPiece *piece);

/* Takes one pair off a complete params stream. Returns 1, 0 at its end, or -EBADMSG. */
int fcgi_take_param(Slice *params, Slice *name, Slice *value);

/* One record. The content must fit. */
void fcgi_write_record(Queue *out, uint8_t type, uint16_t request_id, Slice content);

void fcgi_write_stdout(Queue *out, uint16_t request_id, Slice bytes);

/*
 * Makes nginx abort the client's connection. FastCGI has no record for that, and nginx treats a
 * closed connection as a complete response, so this writes an invalid record.
 */
void fcgi_write_break(Queue *out);

void fcgi_write_end_request(Queue *out, uint16_t request_id, uint8_t protocol_status);
