#include "lib/contract/link.h"

#include <errno.h>

typedef uint16_t FieldSize;

/* The fields in wire order. A field's tag is its index here. */
static const size_t open_fields[] = {
    offsetof(LinkOpen, server),
    offsetof(LinkOpen, session),
    offsetof(LinkOpen, protocol_version),
    offsetof(LinkOpen, address),
    offsetof(LinkOpen, user),
    offsetof(LinkOpen, cursor),
    offsetof(LinkOpen, param_headers),
    offsetof(LinkOpen, claims),
    offsetof(LinkOpen, env_headers),
    offsetof(LinkOpen, handshake),
    offsetof(LinkOpen, traceparent),
    offsetof(LinkOpen, known_tags),
};

static void write_header(Queue *out, LinkHeader header, size_t size) {
    header.size = (uint32_t)size;
    queue_append(out, (Slice){(char *)&header, sizeof header});
}

void link_write(Queue *out, LinkHeader header, Slice payload) {
    write_header(out, header, payload.size);
    queue_append(out, payload);
}

/* Returns the size of the first frame, or the size of a header while that is incomplete. */
static ssize_t frame_size(Slice bytes, LinkHeader *header) {
    if (bytes.size < sizeof *header)
        return sizeof *header;
    memcpy(header, bytes.data, sizeof *header);
    return header->size > LINK_PAYLOAD_MAX ? -EBADMSG : (ssize_t)link_frame_cost(header);
}

int link_decode(LinkDecoder *d, Slice *input, LinkFrame *frame) {
    if (d->delivered)
        link_decoder_clear(d);

    for (;;) {
        bool direct = d->partial.size == 0;
        Slice bytes = direct ? *input : buffer_slice(&d->partial);
        ssize_t size = frame_size(bytes, &frame->header);

        if (size < 0)
            return (int)size;
        if (bytes.size >= (size_t)size) {
            frame->payload = slice_skip(slice_head(bytes, size), sizeof frame->header);
            *input = slice_skip(*input, direct ? size : 0);
            d->delivered = !direct;
            return 1;
        }
        if (input->size == 0)
            return 0;
        buffer_append(&d->partial, slice_take(input, size - d->partial.size));
        if (d->partial.failed)
            return -ENOMEM;
    }
}

void link_decoder_clear(LinkDecoder *d) {
    buffer_clear(&d->partial);
    d->delivered = false;
}

static Slice open_field(const LinkOpen *open, size_t tag) {
    return slice_head(*(const Slice *)((const char *)open + open_fields[tag]), LINK_FIELD_MAX);
}

void link_write_open(Queue *out, LinkHeader header, const LinkOpen *open) {
    size_t size = 0;

    for (size_t tag = 0; tag < ELEMENTSOF(open_fields); tag++)
        size += sizeof(FieldSize) + open_field(open, tag).size;

    header.type = LINK_OPEN;
    write_header(out, header, size);
    for (size_t tag = 0; tag < ELEMENTSOF(open_fields); tag++) {
        Slice value = open_field(open, tag);
        FieldSize field = (FieldSize)value.size;

        queue_append(out, (Slice){(char *)&field, sizeof field});
        queue_append(out, value);
    }
}

int link_parse_open(Slice payload, LinkOpen *open) {
    *open = (LinkOpen){0};
    for (size_t tag = 0; tag < ELEMENTSOF(open_fields); tag++) {
        FieldSize size;

        if (payload.size < sizeof size)
            return -EBADMSG;
        slice_copy_to(&size, slice_take(&payload, sizeof size));
        if (payload.size < size)
            return -EBADMSG;
        *(Slice *)((char *)open + open_fields[tag]) = slice_take(&payload, size);
    }
    return payload.size > 0 ? -EBADMSG : 0;
}

/* A frame may overdraw the window, so that no frame is ever split to fit. */
static bool sender_may_send(const LinkSender *s, const LinkHeader *header) {
    return header->type != LINK_DATA || s->in_flight < LINK_WINDOW;
}

void link_send_message(LinkSender *s, Queue *out, LinkHeader header, const Rope *message) {
    size_t offset = 0;

    header.type = LINK_DATA;
    header.value = (uint32_t)message->size;
    do {
        size_t size = MIN(message->size - offset, LINK_DATA_MAX);
        bool now = s->backlog.size == 0 && sender_may_send(s, &header);
        bool last = offset + size == message->size;
        Queue *to = now ? out : &s->backlog;

        header.flags = (offset == 0 ? LINK_FIRST : 0) | (last ? LINK_LAST : 0);
        write_header(to, header, size);
        queue_append_rope(to, message, offset, size);
        offset += size;
        if (now)
            s->in_flight += sizeof header + size;
        else
            s->n_messages += last;
    } while (offset < message->size);
    out->failed |= s->backlog.failed;
}

void link_send_frame(LinkSender *s, Queue *out, LinkHeader header, Slice payload) {
    link_write(s->backlog.size == 0 ? out : &s->backlog, header, payload);
    out->failed |= s->backlog.failed;
}

void link_sender_credit(LinkSender *s, Queue *out, size_t credit) {
    s->in_flight -= MIN(credit, s->in_flight);
    while (s->backlog.size > 0 && !s->backlog.failed) {
        LinkHeader header;

        queue_peek(&s->backlog, &header, sizeof header);
        if (!sender_may_send(s, &header))
            return;
        if (header.type == LINK_DATA) {
            s->in_flight += link_frame_cost(&header);
            s->n_messages -= !!(header.flags & LINK_LAST);
        }
        queue_move(out, &s->backlog, link_frame_cost(&header));
    }
}

void link_grant(Queue *out, uint32_t exchange, size_t *consumed) {
    if (*consumed < LINK_WINDOW / 4)
        return;
    link_write(out, (LinkHeader){.type = LINK_CREDIT, .exchange = exchange, .value = *consumed},
               SLICE_NONE);
    *consumed = 0;
}
