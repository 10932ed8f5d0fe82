/* Turns each frame that a pool sends for an exchange into a part of its response. */
#include <errno.h>

#include "front/auth/challenge.h"
#include "front/http/response.h"
#include "front/pools/pools-private.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

#define STREAM_FORGOTTEN \
    "Connection closed: the stream cannot be resumed, since the relay has been restarted, has " \
    "lost the node, or keeps only so much (replaySize). The call may have run"

#define NOT_ALLOWED "this server is not open to this user (allow)"

/* The client's parsed Last-Event-ID. */
typedef struct LastEvent {
    EventId id;
    char storage[EVENT_PENDING_MAX];
} LastEvent;

static bool resumes_with_requests(const PoolExchange *x, LastEvent *last) {
    return event_id_parse(http_request_head(x->request)->last_event_id, &last->id, last->storage) &&
           last->id.pending.size > 0;
}

/* Answers the requests pending in `last` with errors, since the pool no longer has the stream. */
static void fail_forgotten_requests(HttpRequest *r, const LastEvent *last) {
    for (Slice rest = jtext_inside(last->id.pending), id; (id = jtext_take_token(&rest)).data;) {
        AUTO_BUFFER Buffer error = {0};

        jsonrpc_write_error(&error, jsonrpc_is_valid_id(id) ? id : SLICE_NONE, JSONRPC_SERVER_ERROR,
                            STREAM_FORGOTTEN);
        http_response_write_reply(r, buffer_slice(&error));
    }
}

static void on_gone(PoolExchange *x) {
    LastEvent last;

    if (!resumes_with_requests(x, &last)) {
        /* A 204 makes clients stop reconnecting. */
        http_request_reply(x->request, HTTP_NO_CONTENT, NULL);
        return;
    }
    x->resumable = true;
    x->cursor = (EventCursor){STREAM_NO_CALLS, 0};
    http_response_open_events(x->request, SLICE_NONE);
    fail_forgotten_requests(x->request, &last);
    http_request_finish(x->request);
}

/* Such a GET must not get a 404: the client would keep waiting for the calls of that stream. */
static bool resumes_calls_of_lost_node(const PoolExchange *x) {
    LastEvent last;

    return x->operation == LINK_MCP_GET &&
           !slice_starts_with(http_request_head(x->request)->session,
                              slice_of(x->shared->node.text)) &&
           resumes_with_requests(x, &last);
}

static HttpStatus status_of(const PoolExchange *x, LinkOutcome outcome) {
    switch (outcome) {
    case LINK_TRY_OTHER_NODE:
        /* An edge needs an unambiguous status to try another node. Others get the usual 503. */
        return x->edge == EDGE_NONE ? HTTP_UNAVAILABLE : HTTP_MISDIRECTED;
    case LINK_BAD_REQUEST:
        return HTTP_BAD_REQUEST;
    case LINK_RATE_LIMITED:
        return HTTP_TOO_MANY;
    case LINK_FORBIDDEN:
    case LINK_NOT_ALLOWED:
        return HTTP_FORBIDDEN;
    case LINK_NOT_FOUND:
        return HTTP_NOT_FOUND;
    default:
        return HTTP_UNAVAILABLE;
    }
}

static void on_end(PoolExchange *x, LinkOutcome outcome, Slice payload) {
    HttpRequest *r = x->request;
    bool is_open = http_response_form(r) != FORM_UNDECIDED;
    AUTO_BUFFER Buffer cause = {0};

    buffer_append(&cause, outcome == LINK_NOT_ALLOWED ? SLICE("Forbidden: " NOT_ALLOWED)
                          : payload.size > 0          ? payload
                                                      : SLICE("Connection closed"));
    if (outcome != LINK_MOVED && pool_exchange_outlast_pool(x, buffer_string(&cause)))
        return;
    link_end_detach(&x->end);
    if (outcome == LINK_MOVED)
        pool_exchange_forget_all_pending(x);

    const PendingId *lone =
        http_response_head(r)->is_batch ? NULL : LIST_FIRST(&x->pending, PendingId, node);
    if (!is_open &&
        (outcome == LINK_GONE || (outcome == LINK_NOT_FOUND && resumes_calls_of_lost_node(x))))
        on_gone(x);
    else if (is_open || outcome == LINK_MOVED || (outcome == LINK_DONE && x->has_calls))
        pool_exchange_conclude(x, buffer_string(&cause));
    else if (outcome == LINK_NOT_ALLOWED && payload.size > 0 && x->is_oauth)
        challenge_for_scope(r, x->config, payload, NOT_ALLOWED);
    else if (x->operation == LINK_HEALTH)
        http_request_reply(r, outcome == LINK_DONE ? HTTP_OK : status_of(x, outcome),
                           outcome == LINK_DONE ? "ok" : buffer_string(&cause));
    else if (outcome == LINK_DONE)
        http_request_reply(r, x->operation == LINK_MCP_DELETE ? HTTP_OK : HTTP_ACCEPTED, NULL);
    else
        http_request_fail(r, status_of(x, outcome), lone ? lone->id : SLICE_NONE,
                          http_request_error_code(r), buffer_string(&cause));
}

static int on_session(PoolExchange *x, Slice id) {
    HttpRequest *r = x->request;
    LastEvent last;

    /* With another id the session is gone, which the client learns when it reconnects. */
    if (x->is_reattaching) {
        x->is_reattaching = false;
        if (!slice_is(id, x->session))
            pool_exchange_conclude(x, "Connection closed");
        return 0;
    }
    for (size_t i = 0; i < id.size; i++)
        if (!id.data[i] || !strchr("0123456789abcdef", id.data[i]))
            return -EBADMSG;
    if (id.size >= sizeof x->session ||
        (pool_exchange_is_stream(x) && http_response_form(r) != FORM_UNDECIDED))
        return -EBADMSG;

    char *session = x->operation == LINK_SSE_GET ? x->session : http_response_head(r)->session;
    slice_copy_to(session, id);
    session[id.size] = '\0';
    if (x->operation == LINK_SSE_GET)
        buffer_append(&x->endpoint, id);
    if (pool_exchange_is_stream(x))
        http_response_open_events(r, buffer_slice(&x->endpoint));
    else if (x->has_calls && http_response_form(r) == FORM_UNDECIDED)
        http_response_await_reply(r, true);
    buffer_clear(&x->endpoint);

    if (x->operation == LINK_SSE_GET && resumes_with_requests(x, &last) &&
        last.id.cursor.stream != x->cursor.stream)
        fail_forgotten_requests(r, &last);
    return 0;
}

static int on_stream(PoolExchange *x, const LinkFrame *frame) {
    if (http_response_is_in_message(x->request) || !link_parse_cursor(frame->payload, &x->cursor))
        return -EBADMSG;
    x->resumable = true;
    x->is_primed |= frame->header.value;
    if (frame->header.value)
        http_response_prime(x->request, false);
    return 0;
}

static int on_data(PoolExchange *x, const LinkFrame *frame) {
    const LinkHeader *header = &frame->header;
    HttpRequest *r = x->request;

    if (!!(header->flags & LINK_FIRST) == http_response_is_in_message(r))
        return -EBADMSG;
    if (header->flags & LINK_FIRST)
        http_response_begin_message(r, header->value, header->serial != 0);
    http_response_write_part(r, frame->payload);
    x->end.consumed += link_frame_cost(header);
    pool_exchange_grant_credit(x);
    if (!(header->flags & LINK_LAST))
        return 0;

    if (header->serial != 0)
        pool_exchange_forget_pending(x, header->serial);
    x->cursor.position++;
    http_response_end_message(r);

    /* The pool's LINK_END follows, but perhaps in a later read, and nginx would not wait for it. */
    if (http_response_form(r) == FORM_SIZED) {
        link_end_detach(&x->end);
        http_request_finish(r);
    }
    return 0;
}

int pool_exchange_on_frame(LinkEnd *end, const LinkFrame *frame) {
    PoolExchange *x = CONTAINER_OF(end, PoolExchange, end);
    const LinkHeader *header = &frame->header;

    switch (header->type) {
    case LINK_DATA:
        return on_data(x, frame);
    case LINK_SESSION:
        return on_session(x, frame->payload);
    case LINK_STREAM:
        return on_stream(x, frame);
    case LINK_STATUS:
        http_response_head(x->request)->status =
            header->value == HTTP_NOT_FOUND ? HTTP_NOT_FOUND : HTTP_BAD_REQUEST;
        return 0;
    case LINK_PENDING:
        return pool_exchange_add_pending(x, header->serial, frame->payload);
    case LINK_HELD:
        return 0;
    case LINK_CANCELLED:
        pool_exchange_forget_pending(x, header->serial);
        return 0;
    case LINK_END:
        http_response_head(x->request)->retry_after = header->serial;
        on_end(x, header->value, frame->payload);
        return 0;
    default:
        return -EBADMSG;
    }
}
