#include "lib/http/fcgi.h"

#include <assert.h>
#include <errno.h>

int fcgi_decode(FcgiDecoder *d, Slice *input, FcgiPiece *piece) {
    const FCGI_Header *h = &d->header;

    if (d->content_left == 0) {
        d->padding_left -= slice_take(input, d->padding_left).size;

        Slice part = slice_take(input, sizeof *h - d->header_size);
        slice_copy_to((char *)&d->header + d->header_size, part);
        d->header_size += part.size;
        if (d->header_size < sizeof *h)
            return 0;
        if (h->version != FCGI_VERSION_1)
            return -EBADMSG;

        d->header_size = 0;
        d->content_left = h->contentLengthB1 << 8 | h->contentLengthB0;
        d->padding_left = h->paddingLength;
    }
    if (d->content_left > 0 && input->size == 0)
        return 0;

    *piece = (FcgiPiece){
        .type = h->type,
        .request_id = h->requestIdB1 << 8 | h->requestIdB0,
        .content = slice_take(input, d->content_left),
    };
    d->content_left -= piece->content.size;
    piece->ends_record = d->content_left == 0;
    return 1;
}

static bool take_length(Slice *s, size_t *length) {
    const uint8_t *b = (const uint8_t *)s->data;

    if (s->size == 0 || (b[0] >= 0x80 && s->size < 4))
        return false;
    *length = b[0] < 0x80 ? b[0] : (size_t)((b[0] & 0x7f) << 24 | b[1] << 16 | b[2] << 8 | b[3]);
    *s = slice_skip(*s, b[0] < 0x80 ? 1 : 4);
    return true;
}

int fcgi_take_param(Slice *params, Slice *name, Slice *value) {
    size_t name_size, value_size;

    if (params->size == 0)
        return 0;
    if (!take_length(params, &name_size) || !take_length(params, &value_size) ||
        name_size + value_size > params->size)
        return -EBADMSG;
    *name = slice_take(params, name_size);
    *value = slice_take(params, value_size);
    return 1;
}

void fcgi_write_record(Queue *out, uint8_t type, uint16_t request_id, Slice content) {
    FCGI_Header header = {
        .version = FCGI_VERSION_1,
        .type = type,
        .requestIdB1 = request_id >> 8,
        .requestIdB0 = request_id & 0xff,
        .contentLengthB1 = content.size >> 8,
        .contentLengthB0 = content.size & 0xff,
    };

    assert(content.size <= FCGI_MAX_LENGTH);
    queue_append(out, (Slice){(char *)&header, sizeof header});
    queue_append(out, content);
}

void fcgi_write_stdout(Queue *out, uint16_t request_id, Slice bytes) {
    while (bytes.size > 0)
        fcgi_write_record(out, FCGI_STDOUT, request_id, slice_take(&bytes, FCGI_MAX_LENGTH));
}

void fcgi_write_end_request(Queue *out, uint16_t request_id, uint8_t protocol_status) {
    FCGI_EndRequestBody body = {.protocolStatus = protocol_status};

    if (protocol_status == FCGI_REQUEST_COMPLETE)
        fcgi_write_record(out, FCGI_STDOUT, request_id, SLICE_NONE);
    fcgi_write_record(out, FCGI_END_REQUEST, request_id, (Slice){(char *)&body, sizeof body});
}

void fcgi_write_break(Queue *out) {
    queue_append(out, (Slice){(char *)&(FCGI_Header){0}, sizeof(FCGI_Header)});
}
