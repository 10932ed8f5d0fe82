#include <errno.h>

#include "lib/base/log.h"
#include "lib/link/exchange-private.h"

static void front_link_free(FrontLink *link) {
    for (Exchange *x; (x = LIST_FIRST(&link->all, Exchange, link_node));)
        exchange_abandon(x);
    list_remove(&link->node);
    channel_close(&link->channel);
    link_decoder_clear(&link->decoder);
    table_clear(&link->exchanges);
    free(link);
}

void front_links_close(FrontLinks *links) {
    LIST_FOREACH(FrontLink, link, &links->all, node)
        front_link_free(link);
}

bool front_links_have_output(const FrontLinks *links) {
    LIST_FOREACH(FrontLink, link, &links->all, node)
        if (link->channel.output.size > 0)
            return true;
    return false;
}

static int front_link_on_hello(FrontLink *link, const LinkFrame *frame) {
    if (frame->header.type != LINK_HELLO)
        return -EBADMSG;
    if (frame->header.value != CONTRACT_VERSION)
        return -EPROTONOSUPPORT;
    link->has_hello = true;
    link->is_hub = slice_equal(frame->payload, HUB_HELLO);
    if (link->is_hub)
        return 0;

    const FrontLinks *links = link->links;
    return shared_settings_parse(frame->payload, links->shared)
               ?: links->ops->hello_received
                  ? links->ops->hello_received(links->owner, frame->payload)
                  : 0;
}

static int serve(Exchange *x) {
    CLEANUP(envelope_free) Envelope *body = TAKE_PTR(x->body);
    AUTO_BUFFER Buffer payload = x->open;
    LinkOpen open;

    x->open = (Buffer){0};
    int r = link_parse_open(buffer_slice(&payload), &open);
    if (r == 0)
        x->link->links->ops->serve(x->link->links->owner, x, &open, body);
    return r;
}

static int front_link_on_open(FrontLink *link, const LinkFrame *frame) {
    Exchange *x = exchange_new(link, &frame->header);

    if (!x)
        return -ENOMEM;
    buffer_append(&x->open, frame->payload);
    if (x->open.failed)
        return -ENOMEM;
    if (!link_operation_has_body(x->head.operation))
        return serve(x);
    return (x->body = envelope_new()) ? 0 : -ENOMEM;
}

static int front_link_on_data(FrontLink *link, Exchange *x, const LinkFrame *frame) {
    const SharedSettings *shared = link->links->shared;
    bool first = frame->header.flags & LINK_FIRST, last = frame->header.flags & LINK_LAST;

    if (!x->body || envelope_size(x->body) + frame->payload.size > frame->header.value)
        return -EBADMSG;

    /* Small messages pass in any case: a cancellation or an answer may be what frees memory. */
    if (first && !last &&
        buffer_memory_in_use() + frame->header.value > shared_settings_memory_budget(shared)) {
        log_limited("a message is turned away: too much is waiting in memory (maxMessageSize)");
        exchange_end(x, LINK_UNAVAILABLE, "The relay holds too many large messages");
        return 0;
    }
    if (envelope_feed(x->body, frame->payload) < 0 || (last && envelope_finish(x->body) < 0)) {
        envelope_free(&x->body);
        log_limited("a message is turned away: %s", strerror(ENOMEM));
        exchange_end(x, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
        return 0;
    }
    if (last)
        return serve(x);

    x->consumed += link_frame_cost(&frame->header);
    link_grant(&link->channel.output, frame->header.exchange, &x->consumed);
    channel_flush(&link->channel);
    return 0;
}

static int front_link_on_frame(FrontLink *link, const LinkFrame *frame) {
    Exchange *x = TABLE_FIND(&link->exchanges, frame->header.exchange, Exchange, entry);

    if (!link->has_hello || frame->header.type == LINK_HELLO)
        return front_link_on_hello(link, frame);

    switch (frame->header.type) {
    case LINK_PAUSED:
        link->n_pauses -= link->n_pauses > 0;
        return 0;
    case LINK_OPEN:
        return x ? -EBADMSG : front_link_on_open(link, frame);
    case LINK_DATA:
        return x && !x->ended ? front_link_on_data(link, x, frame) : 0;
    case LINK_CREDIT:
        if (x)
            exchange_credit(x, frame->header.value);
        return 0;
    case LINK_OPENED:
        if (x && x->ops && x->ops->opened)
            x->ops->opened(x->owner);
        return 0;
    case LINK_CLOSE:
        if (x && frame->header.value == LINK_REVOKED && x->ops && x->ops->revoked) {
            x->ops->revoked(x->owner);
            /* The callback may have freed the exchange. */
            x = TABLE_FIND(&link->exchanges, frame->header.exchange, Exchange, entry);
        }
        if (x)
            exchange_abandon(x);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void note_progress(const FrontLinks *links) {
    links->ops->progressed(links->owner);
}

static void front_link_on_flushed(Channel *c) {
    note_progress(CONTAINER_OF(c, FrontLink, channel)->links);
}

static void front_link_on_closed(Channel *c, int error) {
    FrontLink *link = CONTAINER_OF(c, FrontLink, channel);
    FrontLinks *links = link->links;

    if (error < 0 && error != -EPIPE && error != -ECONNRESET)
        log_errno(error, "the link to a front is closed");
    front_link_free(link);
    note_progress(links);
}

static void front_link_on_received(Channel *c, Slice bytes) {
    FrontLink *link = CONTAINER_OF(c, FrontLink, channel);
    LinkFrame frame;
    int r;

    while ((r = link_decode(&link->decoder, &bytes, &frame)) > 0 &&
           (r = front_link_on_frame(link, &frame)) >= 0)
        continue;
    if (r < 0)
        front_link_on_closed(c, r);
    else
        note_progress(link->links);
}

static const ChannelOps ops = {.received = front_link_on_received,
                               .flushed = front_link_on_flushed,
                               .closed = front_link_on_closed};

static int front_link_send_hello(FrontLink *link) {
    const FrontLinks *links = link->links;
    AUTO_BUFFER Buffer hello = {0};
    usec_t wait = links->pause_time ?: links->ops->write_catalog(links->owner, &hello);

    if (hello.failed)
        return -ENOMEM;
    if (hello.size > 0)
        link->has_sent_hello = true;
    else
        link->n_pauses += link->has_sent_hello;
    link_write(&link->channel.output,
               hello.size > 0 ? (LinkHeader){.type = LINK_HELLO, .value = CONTRACT_VERSION}
                              : (LinkHeader){.type = LINK_PAUSE, .value = (uint32_t)(wait / MSEC)},
               buffer_slice(&hello));
    channel_flush(&link->channel);
    return 0;
}

void front_links_init(FrontLinks *links, SharedSettings *shared, const FrontLinkOps *owner_ops,
                      void *owner) {
    *links = (FrontLinks){.shared = shared, .ops = owner_ops, .owner = owner};
    list_init(&links->all);
    list_init(&links->calls);
}

void front_links_send_hello(FrontLinks *links) {
    LIST_FOREACH(FrontLink, link, &links->all, node) {
        int r = front_link_send_hello(link);

        if (r < 0)
            front_link_on_closed(&link->channel, r);
    }
}

void front_links_pause(FrontLinks *links, usec_t time) {
    links->pause_time = time;
    front_links_send_hello(links);
}

void front_links_resume(FrontLinks *links) {
    front_links_pause(links, 0);
}

bool front_links_are_quiet(const FrontLinks *links) {
    LIST_FOREACH(FrontLink, link, &links->all, node) {
        if (link->n_pauses > 0)
            return false;
        LIST_FOREACH(Exchange, x, &link->all, link_node)
            if (x->body && !x->ended)
                return false;
    }
    return true;
}

bool front_links_have_slow_reader(const FrontLinks *links) {
    LIST_FOREACH(FrontLink, link, &links->all, node)
        LIST_FOREACH(Exchange, x, &link->all, link_node)
            if (x->head.operation != LINK_MCP_GET && exchange_unsent_bytes(x) > 0)
                return true;
    return false;
}

void front_links_notify_change(FrontLinks *links, const char *server, unsigned lists, Slice user) {
    AUTO_BUFFER Buffer payload = {0};

    buffer_printf(&payload, "%s\n%.*s", server, SLICE_ARGS(user));
    LIST_FOREACH(FrontLink, link, &links->all, node)
        if (link->is_hub && !payload.failed &&
            link->channel.output.size < links->shared->max_message_size + LINK_PAYLOAD_MAX) {
            link_write(&link->channel.output, (LinkHeader){.type = LINK_CHANGED, .value = lists},
                       buffer_slice(&payload));
            channel_flush(&link->channel);
        }
}

void front_links_accept(FrontLinks *links, int fd) {
    FrontLink *link = calloc(1, sizeof *link);

    if (!link) {
        close(fd);
        log_errno(-ENOMEM, "cannot accept a front");
        return;
    }

    link->links = links;
    list_init(&link->all);
    list_init(&link->node);
    list_append(&links->all, &link->node);
    channel_init(&link->channel, &ops);

    int r = channel_open(&link->channel, fd) ?: front_link_send_hello(link);
    if (r < 0)
        front_link_on_closed(&link->channel, r);
}
