#include <errno.h>

#include "front/http/response.h"
#include "front/pools/pools-private.h"
#include "lib/http/stateless.h"
#include "lib/mcp/jsonrpc.h"

int pool_exchange_add_pending(PoolExchange *x, uint32_t serial, Slice id) {
    PendingId *p = malloc(sizeof *p + id.size);

    if (!p)
        return -ENOMEM;
    *p = (PendingId){.serial = serial, .id = {p->storage, id.size}};
    slice_copy_to(p->storage, id);
    list_init(&p->node);
    list_append(&x->pending, &p->node);
    return 0;
}

static void pending_free(PendingId *p) {
    list_remove(&p->node);
    free(p);
}

void pool_exchange_forget_pending(PoolExchange *x, uint32_t serial) {
    LIST_FOREACH(PendingId, p, &x->pending, node)
        if (p->serial == serial) {
            pending_free(p);
            return;
        }
}

void pool_exchange_forget_all_pending(PoolExchange *x) {
    LIST_FOREACH(PendingId, p, &x->pending, node)
        pending_free(p);
}

void pool_exchange_free(PoolExchange **exchange) {
    PoolExchange *x = TAKE_PTR(*exchange);

    if (!x)
        return;
    link_end_close(&x->end, 0);
    pool_exchange_forget_all_pending(x);
    buffer_clear(&x->endpoint);
    buffer_clear(&x->env_headers);
    free(x);
}

static void note_opened(void *exchange) {
    PoolExchange *x = exchange;

    link_end_tell(&x->end, LINK_OPENED, 0);
}

static void write_event_id(void *exchange, Buffer *out) {
    char ids[EVENT_PENDING_MAX], *end = ids;
    const PoolExchange *x = exchange;

    if (!x->resumable)
        return;
    LIST_FOREACH(PendingId, p, &x->pending, node) {
        bool fits = (size_t)(end - ids) + p->id.size + sizeof ",,null]" <= sizeof ids;

        slice_keep(&end, end == ids ? SLICE("[") : SLICE(","));
        slice_keep(&end, fits ? p->id : SLICE("null"));
        if (!fits)
            break;
    }
    if (end > ids)
        *end++ = ']';
    event_id_write(out, &(EventId){slice_of(x->session), x->cursor, {ids, end - ids}});
}

void pool_exchange_grant_credit(void *exchange) {
    PoolExchange *x = exchange;

    if (http_response_is_drained(x->request))
        link_end_grant(&x->end);
}

static int note_requests(PoolExchange *x, const Envelope *body, bool carries_replies) {
    for (uint32_t i = 0; body && i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        /* In broadcast mode, a message that is not JSON-RPC may be a call too. */
        if (!carries_replies)
            x->passes_calls |= m.kind == MESSAGE_REQUEST || m.kind == MESSAGE_INVALID;
        else if (m.kind == MESSAGE_REQUEST &&
                 pool_exchange_add_pending(x, i + 1, message_get(&m, FIELD_ID)) < 0)
            return -ENOMEM;
    }
    x->has_calls = !list_empty(&x->pending);
    return 0;
}

static uint16_t flags_of(const PoolExchange *x) {
    return (accept_allows(&http_request_head(x->request)->accept, MEDIA_EVENTS) ? LINK_CAN_STREAM
                                                                                : 0) |
           (x->shared->draining && x->edge != EDGE_FINAL ? LINK_DRAINING : 0) |
           (x->edge == EDGE_ANY ? LINK_ANY_NODE : 0);
}

PoolExchange *pool_exchange_open(HttpRequest *r, PoolLink *link, const PoolExchangeStart *start) {
    static const ResponseSourceOps ops = {write_event_id, note_opened, pool_exchange_grant_credit};
    const Envelope *body = link_operation_has_body(start->operation) ? http_request_body(r) : NULL;
    CLEANUP(pool_exchange_free) PoolExchange *x = malloc(sizeof *x);

    if (!x)
        return NULL;
    *x = (PoolExchange){.request = r,
                        .shared = link->links->shared,
                        .config = start->config,
                        .operation = start->operation,
                        .edge = start->edge,
                        .is_listen = start->is_listen,
                        .is_oauth = start->is_oauth,
                        .detached = start->detached};

    list_init(&x->pending);
    if (start->endpoint.data)
        buffer_append(&x->endpoint, start->endpoint);
    if (x->operation == LINK_SSE_GET && start->open->env_headers.size > 0)
        buffer_append(&x->env_headers, start->open->env_headers);
    if (x->endpoint.failed || x->env_headers.failed ||
        note_requests(x, body, start->carries_replies) < 0)
        return NULL;

    http_response_set_source(r, &ops, x);
    if (body && start->carries_replies)
        http_response_head(r)->is_batch = envelope_is_batch(body);
    /*
     * Opening a response commits its status and session header, so some cases wait longer. The time
     * of an initialize runs only once the pool has named its session.
     */
    if (body && x->has_calls &&
        (x->operation != LINK_MCP_POST || envelope_message(body, 0).method != METHOD_INITIALIZE))
        http_response_await_reply(r,
                                  x->operation == LINK_STATELESS_POST ||
                                      !accept_allows(&http_request_head(r)->accept, MEDIA_EVENTS));
    Rope rope = body ? envelope_rope(body) : (Rope){0};
    link_end_open(&x->end, link, x->operation, flags_of(x), start->open, body ? &rope : NULL);
    http_request_drop_body(r);
    return TAKE_PTR(x);
}

void pool_exchange_reattach(PoolExchange *x, PoolLink *link, LinkOpen open) {
    open.session = slice_of(x->session);
    open.cursor = (Slice){(char *)&x->cursor, sizeof x->cursor};
    open.env_headers = buffer_slice(&x->env_headers);
    x->end = (LinkEnd){0};
    x->is_reattaching = true;
    link_end_open(&x->end, link, x->operation, flags_of(x), &open, NULL);
}

bool pool_exchange_is_stream(const PoolExchange *x) {
    return x->operation == LINK_MCP_GET || x->operation == LINK_SSE_GET;
}

static bool any_client_waits(const PoolLinks *links) {
    for (PoolLink *link = NULL; (link = pool_links_next(links, link));)
        LIST_FOREACH(PoolExchange, x, &link->all, end.node)
            if (http_response_is_in_message(x->request) ||
                (!x->is_listen && (!pool_exchange_is_stream(x) || !list_empty(&x->pending))))
                return true;
    return false;
}

static void end_listen(PoolExchange *x) {
    const PendingId *listen = LIST_FIRST(&x->pending, PendingId, node);
    AUTO_BUFFER Buffer result = {0};

    if (listen) {
        stateless_write_listen_end(&result, listen->id);
        http_response_write_reply(x->request, buffer_slice(&result));
    }
    http_request_finish(x->request);
}

static void end_idle_stream(PoolExchange *x) {
    if (x->is_primed)
        http_response_prime(x->request, true);
    http_request_finish(x->request);
}

void pool_exchange_close_idle_streams(PoolLinks *links) {
    bool is_last = !any_client_waits(links);

    for (PoolLink *link = NULL; (link = pool_links_next(links, link));)
        LIST_FOREACH(PoolExchange, x, &link->all, end.node) {
            if (http_response_form(x->request) != FORM_EVENTS ||
                http_response_is_in_message(x->request))
                continue;
            if (x->is_listen)
                end_listen(x);
            else if (list_empty(&x->pending) &&
                     (x->operation == LINK_MCP_GET || (x->operation == LINK_SSE_GET && is_last)))
                end_idle_stream(x);
        }
}

static void fail_pending(PoolExchange *x, const char *message) {
    HttpRequest *r = x->request;

    /* A client that resumed the stream after these errors would get its calls answered twice. */
    x->cursor = (EventCursor){
        stream_number_is_for_calls(x->cursor.stream) ? STREAM_NO_CALLS : STREAM_NO_GET, 0};

    LIST_FOREACH(PendingId, p, &x->pending, node) {
        AUTO_BUFFER Buffer error = {0};

        *http_response_head(r)->session = '\0';
        jsonrpc_write_error(&error, p->id, http_request_error_code(r), message);
        pending_free(p);
        http_response_write_reply(r, buffer_slice(&error));
    }
}

bool pool_exchange_outlast_pool(PoolExchange *x, const char *message) {
    const PoolLink *link = x->end.link;

    if (x->operation != LINK_SSE_GET || !*x->session || !x->resumable || x->is_reattaching ||
        !link->is_expected || link->links->stopping || http_response_is_in_message(x->request))
        return false;
    link_end_detach(&x->end);
    fail_pending(x, message);
    x->detached(x->request);
    return true;
}

void pool_exchange_conclude(PoolExchange *x, const char *message) {
    HttpRequest *r = x->request;

    /* A half-written JSON body cannot be repaired, but its client must not wait for the rest. */
    if (!http_response_abandon_message(r)) {
        http_request_cut_off(r);
        return;
    }
    fail_pending(x, message);
    http_response_complete(r);
    http_request_finish(r);
}

void pool_exchange_on_lost(LinkEnd *end) {
    PoolExchange *x = CONTAINER_OF(end, PoolExchange, end);

    if (!pool_exchange_outlast_pool(x, "Connection closed: the relay is restarting"))
        pool_exchange_fail(x, end->link == end->link->links->hub
                                  ? "the hub has stopped"
                                  : "the pool that runs the server has stopped");
}

void pool_exchange_revoke(PoolExchange *x, const char *cause) {
    link_end_close(&x->end, LINK_REVOKED);
    pool_exchange_fail(x, cause);
}

void pool_exchange_fail(PoolExchange *x, const char *cause) {
    AUTO_BUFFER Buffer message = {0};
    HttpRequest *r = x->request;

    /* A call that may have run gets no 503, which would invite a retry. */
    if (http_response_form(r) != FORM_UNDECIDED || x->has_calls) {
        buffer_printf(&message, "Connection closed: %s", cause);
        pool_exchange_conclude(x, buffer_string(&message));
    } else if (x->passes_calls)
        http_request_refuse(r, HTTP_BAD_GATEWAY, "Connection closed: %s. The call may have run",
                            cause);
    else
        http_request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: %s", cause);
}
