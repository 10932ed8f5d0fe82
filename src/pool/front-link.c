#include "pool/front-link.h"

#include <errno.h>

#include "pool/dispatch.h"
#include "pool/server.h"

static void front_link_free(FrontLink *link) {
    for (Exchange *x; (x = LIST_FIRST(&link->all, Exchange, link_node));)
        exchange_abandon(x);
    list_remove(&link->pool_node);
    channel_close(&link->channel);
    link_decoder_clear(&link->decoder);
    table_clear(&link->exchanges);
    free(link);
}

void front_link_close_all(Pool *pool) {
    LIST_FOREACH(FrontLink, link, &pool->links, pool_node)
        front_link_free(link);
}

bool front_link_any_has_output(const Pool *pool) {
    LIST_FOREACH(FrontLink, link, &pool->links, pool_node)
        if (link->channel.output.size > 0)
            return true;
    return pool->leftovers.total > 0;
}

static int front_link_on_hello(FrontLink *link, const LinkFrame *frame) {
    if (frame->header.type != LINK_HELLO)
        return -EBADMSG;
    if (frame->header.value != LINK_VERSION)
        return -EPROTONOSUPPORT;
    link->greeted = true;
    return terms_parse(frame->payload, &link->pool->terms);
}

static int serve(Exchange *x) {
    CLEANUP(envelope_free) Envelope *body = TAKE_PTR(x->body);
    AUTO_BUFFER Buffer payload = x->open;
    LinkOpen open;

    x->open = (Buffer){0};
    int r = link_parse_open(buffer_slice(&payload), &open);
    if (r == 0)
        dispatch(x->link->pool, x, &open, body);
    return r;
}

static int front_link_on_open(FrontLink *link, const LinkFrame *frame) {
    Exchange *x = exchange_new(link, &frame->header);

    if (!x)
        return -ENOMEM;
    buffer_append(&x->open, frame->payload);
    if (x->open.failed)
        return -ENOMEM;
    if (!link_operation_has_body(x->operation))
        return serve(x);
    return (x->body = envelope_new()) ? 0 : -ENOMEM;
}

static int front_link_on_data(FrontLink *link, Exchange *x, const LinkFrame *frame) {
    const Terms *terms = &link->pool->terms;
    bool first = frame->header.flags & LINK_FIRST, last = frame->header.flags & LINK_LAST;

    if (!x->body || envelope_size(x->body) + frame->payload.size > frame->header.value)
        return -EBADMSG;

    /* Small messages pass in any case: a cancellation or an answer may be what frees memory. */
    if (first && !last &&
        buffer_memory_in_use() + frame->header.value > terms_memory_budget(terms)) {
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

    if (!link->greeted || frame->header.type == LINK_HELLO)
        return front_link_on_hello(link, frame);

    switch (frame->header.type) {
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
            x->ops->opened(x);
        return 0;
    case LINK_CLOSE:
        if (x)
            exchange_abandon(x);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void front_link_on_flushed(Channel *c) {
    pool_exit_if_done(CONTAINER_OF(c, FrontLink, channel)->pool);
}

static void front_link_on_closed(Channel *c, int error) {
    FrontLink *link = CONTAINER_OF(c, FrontLink, channel);
    Pool *pool = link->pool;

    if (error < 0 && error != -EPIPE && error != -ECONNRESET)
        log_errno(error, "the link to a front is closed");
    front_link_free(link);
    pool_exit_if_done(pool);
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
        pool_exit_if_done(link->pool);
}

static const ChannelOps ops = {.received = front_link_on_received,
                               .flushed = front_link_on_flushed,
                               .closed = front_link_on_closed};

static int front_link_greet(FrontLink *link) {
    AUTO_BUFFER Buffer entries = {0}, hello = {0};

    if (!link->pool->configured)
        return 0;
    LIST_FOREACH(Server, server, &link->pool->servers, node) {
        CatalogEntry entry = {.name = server->config->name,
                              .headers = server->config->access.header_env,
                              .any_json = server_is_broadcast(server),
                              .stateless = server->config->stateless};

        memcpy(entry.paths, server->config->paths, sizeof entry.paths);
        if (!server->unlisted)
            buffer_append(&entries, (Slice){(char *)&entry, sizeof entry});
    }

    catalog_write(&hello,
                  &(Catalog){(CatalogEntry *)entries.data, entries.size / sizeof(CatalogEntry)});
    if (entries.failed || hello.failed)
        return -ENOMEM;
    link_write(&link->channel.output, (LinkHeader){.type = LINK_HELLO, .value = LINK_VERSION},
               buffer_slice(&hello));
    channel_flush(&link->channel);
    return 0;
}

void front_link_greet_all(Pool *pool) {
    LIST_FOREACH(FrontLink, link, &pool->links, pool_node) {
        int r = front_link_greet(link);

        if (r < 0)
            front_link_on_closed(&link->channel, r);
    }
}

void front_link_accept(int fd, Pool *pool) {
    FrontLink *link = calloc(1, sizeof *link);

    if (!link) {
        close(fd);
        log_errno(-ENOMEM, "cannot accept a front");
        return;
    }

    link->pool = pool;
    list_init(&link->all);
    list_init(&link->pool_node);
    list_append(&link->pool->links, &link->pool_node);
    channel_init(&link->channel, &ops);

    int r = channel_open(&link->channel, fd) ?: front_link_greet(link);
    if (r < 0)
        front_link_on_closed(&link->channel, r);
}
