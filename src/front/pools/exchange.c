#include <errno.h>

#include "front/http/response.h"
#include "front/pools/pools-private.h"
#include "protocol/http/stateless.h"
#include "protocol/mcp/jsonrpc.h"

static LinkHeader header_for(const Exchange *x, LinkType type) {
    return (LinkHeader){.type = type, .exchange = (uint32_t)x->entry.key};
}

static void exchange_tell(Exchange *x, LinkType type) {
    link_write(&x->link->channel.output, header_for(x, type), SLICE_NONE);
    channel_flush(&x->link->channel);
}

int exchange_add_pending(Exchange *x, uint32_t serial, Slice id) {
    Pending *p = malloc(sizeof *p + id.size);

    if (!p)
        return -ENOMEM;
    *p = (Pending){.serial = serial, .id = {p->storage, id.size}};
    slice_copy_to(p->storage, id);
    list_init(&p->node);
    list_append(&x->pending, &p->node);
    return 0;
}

static void pending_free(Pending *p) {
    list_remove(&p->node);
    free(p);
}

void exchange_forget_pending(Exchange *x, uint32_t serial) {
    LIST_FOREACH(Pending, p, &x->pending, node)
        if (p->serial == serial) {
            pending_free(p);
            return;
        }
}

void exchange_forget_all_pending(Exchange *x) {
    LIST_FOREACH(Pending, p, &x->pending, node)
        pending_free(p);
}

void exchange_detach(Exchange *x) {
    if (!x->link)
        return;
    table_remove(&x->link->exchanges, &x->entry);
    list_remove(&x->node);
    x->link->unsent -= x->sender.backlog.size;
    queue_clear(&x->sender.backlog);
    x->link = NULL;
}

void exchange_free(Exchange **exchange) {
    Exchange *x = TAKE_PTR(*exchange);

    if (!x)
        return;
    if (x->link)
        exchange_tell(x, LINK_CLOSE);
    exchange_detach(x);
    exchange_forget_all_pending(x);
    buffer_clear(&x->endpoint);
    free(x);
}

static void note_opened(void *exchange) {
    Exchange *x = exchange;

    if (x->link && x->link->version >= 2)
        exchange_tell(x, LINK_OPENED);
}

static void write_event_id(void *exchange, Buffer *out) {
    char ids[EVENT_PENDING_MAX], *end = ids;
    const Exchange *x = exchange;

    if (!x->resumable)
        return;
    LIST_FOREACH(Pending, p, &x->pending, node) {
        bool fits = (size_t)(end - ids) + p->id.size + sizeof ",,null]" <= sizeof ids;

        slice_keep(&end, end == ids ? SLICE("[") : SLICE(","));
        slice_keep(&end, fits ? p->id : SLICE("null"));
        if (!fits)
            break;
    }
    if (end > ids)
        *end++ = ']';
    event_id_write(out, &(EventId){slice_of(x->session), x->place, {ids, end - ids}});
}

void exchange_grant_credit(void *exchange) {
    Exchange *x = exchange;

    if (!x->link || x->consumed == 0 || !response_is_drained(x->request))
        return;
    link_grant(&x->link->channel.output, (uint32_t)x->entry.key, &x->consumed);
    if (x->consumed == 0)
        channel_flush(&x->link->channel);
}

static int note_requests(Exchange *x, const Envelope *body, bool carries_replies) {
    for (uint32_t i = 0; body && i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        /* Under broadcast, whatever is not JSON-RPC may be a call too. */
        if (!carries_replies)
            x->passes_calls |= m.kind == MESSAGE_REQUEST || m.kind == MESSAGE_INVALID;
        else if (m.kind == MESSAGE_REQUEST &&
                 exchange_add_pending(x, i + 1, message_get(&m, FIELD_ID)) < 0)
            return -ENOMEM;
    }
    x->has_calls = !list_empty(&x->pending);
    return 0;
}

static uint16_t flags_of(const Exchange *x) {
    return (accept_allows(&request_head(x->request)->accept, MEDIA_EVENTS) ? LINK_CAN_STREAM : 0) |
           (x->links->terms->draining && x->edge != EDGE_FINAL ? LINK_DRAINING : 0) |
           (x->edge == EDGE_ANY ? LINK_ANY_NODE : 0);
}

static void exchange_send(Exchange *x, PoolLink *link, const LinkOpen *open, const Envelope *body) {
    while (TABLE_FIND(&link->exchanges, ++link->last_number, Exchange, entry))
        continue;
    x->link = link;
    table_insert(&link->exchanges, &x->entry, link->last_number);
    list_append(&link->all, &x->node);

    LinkHeader header = header_for(x, LINK_OPEN);
    header.value = x->operation;
    header.flags = flags_of(x);
    link_write_open(&link->channel.output, header, open);
    if (body) {
        Rope rope = envelope_rope(body);

        link_send_message(&x->sender, &link->channel.output, header_for(x, LINK_DATA), &rope);
        link->unsent += x->sender.backlog.size;
    }
    channel_flush(&link->channel);
}

Exchange *exchange_open(Request *r, PoolLink *link, const ExchangeStart *start) {
    static const ResponseSourceOps ops = {write_event_id, note_opened, exchange_grant_credit};
    const Envelope *body = link_operation_has_body(start->operation) ? request_body(r) : NULL;
    CLEANUP(exchange_free) Exchange *x = malloc(sizeof *x);

    if (!x)
        return NULL;
    *x = (Exchange){.request = r,
                    .links = link->links,
                    .operation = start->operation,
                    .edge = start->edge,
                    .is_listen = start->is_listen,
                    .is_oauth = start->is_oauth};
    list_init(&x->node);
    list_init(&x->pending);
    if (start->endpoint.data)
        buffer_append(&x->endpoint, start->endpoint);
    if (x->endpoint.failed || note_requests(x, body, start->carries_replies) < 0)
        return NULL;

    response_set_source(r, &ops, x);
    if (body && start->carries_replies)
        response_head(r)->is_batch = envelope_is_batch(body);
    /* Opening a response fixes its status and its session header, so these wait longer. */
    if (body && x->has_calls)
        response_await_reply(r, x->operation == LINK_STATELESS_POST ||
                                    envelope_message(body, 0).method == METHOD_INITIALIZE ||
                                    !accept_allows(&request_head(r)->accept, MEDIA_EVENTS));
    exchange_send(x, link, start->open, body);
    request_drop_body(r);
    return TAKE_PTR(x);
}

bool exchange_is_stream(const Exchange *x) {
    return x->operation == LINK_MCP_GET || x->operation == LINK_SSE_GET;
}

static bool any_client_waits(const PoolLinks *links) {
    LIST_FOREACH(PoolLink, link, &links->all, node)
        LIST_FOREACH(Exchange, x, &link->all, node)
            if (response_is_in_message(x->request) ||
                (!x->is_listen && (!exchange_is_stream(x) || !list_empty(&x->pending))))
                return true;
    return false;
}

static void end_listen(Exchange *x) {
    const Pending *listen = LIST_FIRST(&x->pending, Pending, node);
    AUTO_BUFFER Buffer result = {0};

    if (listen) {
        stateless_write_listen_end(&result, listen->id);
        response_write_reply(x->request, buffer_slice(&result));
    }
    request_finish(x->request);
}

static void end_idle_stream(Exchange *x) {
    if (x->is_primed)
        response_prime(x->request, true);
    request_finish(x->request);
}

void exchange_close_idle_streams(PoolLinks *links) {
    bool is_last = !any_client_waits(links);

    LIST_FOREACH(PoolLink, link, &links->all, node)
        LIST_FOREACH(Exchange, x, &link->all, node) {
            if (response_form(x->request) != FORM_EVENTS || response_is_in_message(x->request))
                continue;
            if (x->is_listen)
                end_listen(x);
            else if (list_empty(&x->pending) &&
                     (x->operation == LINK_MCP_GET || (x->operation == LINK_SSE_GET && is_last)))
                end_idle_stream(x);
        }
}

void exchange_conclude(Exchange *x, const char *message) {
    Request *r = x->request;

    /* Half a JSON body cannot be mended, but its client must not wait for the rest. */
    if (!response_abandon_message(r)) {
        request_cut_off(r);
        return;
    }

    /* A client that resumed the stream after these errors would get its calls answered twice. */
    x->place = (EventPlace){
        stream_number_is_for_calls(x->place.stream) ? STREAM_NO_CALLS : STREAM_NO_GET, 0};

    LIST_FOREACH(Pending, p, &x->pending, node) {
        AUTO_BUFFER Buffer error = {0};

        *response_head(r)->session = '\0';
        jsonrpc_write_error(&error, p->id, request_error_code(r), message);
        pending_free(p);
        response_write_reply(r, buffer_slice(&error));
    }
    response_complete(r);
    request_finish(r);
}

void exchange_revoke(Exchange *x, const char *cause) {
    LinkHeader header = header_for(x, LINK_CLOSE);

    header.value = LINK_REVOKED;
    if (x->link) {
        link_write(&x->link->channel.output, header, SLICE_NONE);
        channel_flush(&x->link->channel);
        exchange_detach(x);
    }
    exchange_fail(x, cause);
}

void exchange_fail(Exchange *x, const char *cause) {
    AUTO_BUFFER Buffer message = {0};
    Request *r = x->request;

    /* A call that may have run gets no 503, which would invite a second run. */
    if (response_form(r) != FORM_UNDECIDED || x->has_calls) {
        buffer_printf(&message, "Connection closed: %s", cause);
        exchange_conclude(x, buffer_string(&message));
    } else if (x->passes_calls)
        request_refuse(r, HTTP_BAD_GATEWAY, "Connection closed: %s. The call may have run", cause);
    else
        request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: %s", cause);
}
