#include "front/exchange.h"

#include <errno.h>

#include "front/challenge.h"
#include "front/pool-link.h"
#include "front/request.h"
#include "protocol/http/stateless.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define STREAM_FORGOTTEN \
    "Connection closed: the stream cannot be resumed, since the relay has been restarted, has " \
    "lost the node, or keeps only so much (replaySize). The call may have run"

#define NOT_ALLOWED "this server is not open to this user (allow)"

typedef struct Debt {
    List node;
    uint32_t serial;
    size_t size;
    char id[];
} Debt;

void exchange_init(Exchange *x) {
    *x = (Exchange){0};
    list_init(&x->node);
    list_init(&x->debts);
}

static LinkHeader header_for(const Exchange *x, LinkType type) {
    return (LinkHeader){.type = type, .exchange = (uint32_t)x->entry.key};
}

static void exchange_detach(Exchange *x) {
    if (!x->link)
        return;
    table_remove(&x->link->exchanges, &x->entry);
    list_remove(&x->node);
    queue_clear(&x->sender.backlog);
    x->link = NULL;
}

static void debt_free(Debt *debt) {
    list_remove(&debt->node);
    free(debt);
}

void exchange_clear(Exchange *x) {
    if (x->link) {
        link_write(&x->link->channel.output, header_for(x, LINK_CLOSE), SLICE_NONE);
        channel_flush(&x->link->channel);
    }
    exchange_detach(x);
    LIST_FOREACH(Debt, debt, &x->debts, node)
        debt_free(debt);
    buffer_clear(&x->endpoint);
}

int exchange_add_debt(Exchange *x, uint32_t serial, Slice id) {
    Debt *debt = malloc(sizeof *debt + id.size);

    if (!debt)
        return -ENOMEM;
    *debt = (Debt){.serial = serial, .size = id.size};
    slice_copy_to(debt->id, id);
    list_init(&debt->node);
    list_append(&x->debts, &debt->node);
    return 0;
}

static void exchange_settle(Exchange *x, uint32_t serial) {
    LIST_FOREACH(Debt, debt, &x->debts, node)
        if (debt->serial == serial) {
            debt_free(debt);
            return;
        }
}

static uint16_t flags_of(const Request *r) {
    return (accept_allows(&r->head.accept, MEDIA_EVENTS) ? LINK_CAN_STREAM : 0) |
           (request_front(r)->terms.draining && r->edge != EDGE_FINAL ? LINK_DRAINING : 0) |
           (r->edge == EDGE_ANY ? LINK_ANY_NODE : 0);
}

void exchange_open(Request *r, PoolLink *link, LinkOperation operation, const LinkOpen *open) {
    Exchange *x = &r->exchange;

    x->link = link;
    x->operation = operation;
    x->has_calls = !list_empty(&x->debts);
    table_insert(&link->exchanges, &x->entry, pool_link_next_number(link));
    list_append(&link->all, &x->node);

    LinkHeader header = header_for(x, LINK_OPEN);
    header.value = operation;
    header.flags = flags_of(r);
    link_write_open(&link->channel.output, header, open);

    if (link_operation_has_body(operation)) {
        Rope body = envelope_rope(r->body);

        /* Under broadcast, whatever is not JSON-RPC may be a call too. */
        for (size_t i = 0; !x->has_calls && i < envelope_count(r->body); i++) {
            MessageKind kind = envelope_message(r->body, i).kind;

            x->passes_calls |= kind == MESSAGE_REQUEST || kind == MESSAGE_INVALID;
        }
        link_send_message(&x->sender, &link->channel.output, header_for(x, LINK_DATA), &body);
    }
    envelope_free(&r->body);
    channel_flush(&link->channel);
}

void exchange_note_opened(Exchange *x) {
    if (!x->link || x->link->version < 2)
        return;
    link_write(&x->link->channel.output, header_for(x, LINK_OPENED), SLICE_NONE);
    channel_flush(&x->link->channel);
}

void exchange_write_event_id(const Exchange *x, Buffer *out) {
    char pending[EVENT_PENDING_MAX], *end = pending;

    if (!x->resumable)
        return;
    LIST_FOREACH(Debt, debt, &x->debts, node) {
        bool fits = (size_t)(end - pending) + debt->size + sizeof ",,null]" <= sizeof pending;

        slice_keep(&end, end == pending ? SLICE("[") : SLICE(","));
        slice_keep(&end, fits ? (Slice){debt->id, debt->size} : SLICE("null"));
        if (!fits)
            break;
    }
    if (end > pending)
        *end++ = ']';
    event_id_write(out, &(EventId){slice_of(x->session), x->place, {pending, end - pending}});
}

void exchange_grant_credit(Request *r) {
    Exchange *x = &r->exchange;

    if (!x->link || x->consumed == 0 || r->connection->channel.output.size > 0)
        return;
    link_grant(&x->link->channel.output, (uint32_t)x->entry.key, &x->consumed);
    if (x->consumed == 0)
        channel_flush(&x->link->channel);
}

static bool is_stream(const Exchange *x) {
    return x->operation == LINK_MCP_GET || x->operation == LINK_SSE_GET;
}

bool exchange_any_is_owed(const PoolLink *link) {
    LIST_FOREACH(Request, r, &link->all, exchange.node)
        if (r->response.in_message ||
            (!r->is_listen && (!is_stream(&r->exchange) || !list_empty(&r->exchange.debts))))
            return true;
    return false;
}

static void end_listen(Request *r) {
    const Debt *debt = LIST_FIRST(&r->exchange.debts, Debt, node);
    AUTO_BUFFER Buffer result = {0};

    if (debt) {
        stateless_write_listen_end(&result, (Slice){debt->id, debt->size});
        response_write_reply(r, buffer_slice(&result));
    }
    request_finish(r);
}

void exchange_close_spare_streams(PoolLink *link, bool last) {
    LIST_FOREACH(Request, r, &link->all, exchange.node) {
        LinkOperation operation = r->exchange.operation;

        if (r->response.form != FORM_EVENTS || r->response.in_message)
            continue;
        if (r->is_listen)
            end_listen(r);
        else if (list_empty(&r->exchange.debts) &&
                 (operation == LINK_MCP_GET || (operation == LINK_SSE_GET && last)))
            request_finish(r);
    }
}

/* Pays what is pending, and frees the request. */
static void exchange_conclude(Request *r, const char *message) {
    Exchange *x = &r->exchange;

    if (!response_abandon_message(r)) {
        /* Half a JSON body cannot be mended, but its client must not wait for the rest. */
        fcgi_write_break(&r->connection->channel.output);
        connection_close_when_idle(r->connection);
        request_free(r);
        return;
    }

    /* A client that resumed the stream after these errors would get its calls answered twice. */
    x->place = (EventPlace){
        stream_number_is_for_calls(x->place.stream) ? STREAM_NO_CALLS : STREAM_NO_GET, 0};

    LIST_FOREACH(Debt, debt, &x->debts, node) {
        AUTO_BUFFER Buffer error = {0};

        *r->response.session = '\0';
        jsonrpc_write_error(&error, (Slice){debt->id, debt->size}, request_error_code(r), message);
        debt_free(debt);
        response_write_reply(r, buffer_slice(&error));
    }
    response_complete(r);
    request_finish(r);
}

void exchange_fail(Request *r, const char *cause) {
    AUTO_BUFFER Buffer message = {0};

    /* A call that may have run gets no 503, which would invite a second run. */
    if (r->response.form != FORM_UNDECIDED || r->exchange.has_calls) {
        buffer_printf(&message, "Connection closed: %s", cause);
        exchange_conclude(r, buffer_string(&message));
    } else if (r->exchange.passes_calls)
        request_refuse(r, HTTP_BAD_GATEWAY, "Connection closed: %s. The call may have run", cause);
    else
        request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: %s", cause);
}

static HttpStatus status_of(const Request *r, LinkOutcome outcome) {
    switch (outcome) {
    case LINK_ELSEWHERE:
        /* An edge needs a status that stands for nothing else, and anyone else the usual one. */
        return r->edge == EDGE_NONE ? HTTP_UNAVAILABLE : HTTP_MISDIRECTED;
    case LINK_BAD_REQUEST:
        return HTTP_BAD_REQUEST;
    case LINK_TOO_FAST:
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

/* For a stream that the pool does not have, the client's Last-Event-ID says what it is pending. */
static void exchange_pay_old_debts(Request *r, Slice pending) {
    for (Slice rest = json_inside(pending), id; (id = json_take_token(&rest)).data;) {
        AUTO_BUFFER Buffer error = {0};

        jsonrpc_write_error(&error, jsonrpc_is_valid_id(id) ? id : SLICE_NONE, JSONRPC_SERVER_ERROR,
                            STREAM_FORGOTTEN);
        response_write_reply(r, buffer_slice(&error));
    }
}

static void exchange_on_gone(Request *r) {
    char storage[EVENT_PENDING_MAX];
    EventId last;

    if (!event_id_parse(r->head.last_event_id, &last, storage) || last.pending.size == 0) {
        /* Clients stop reconnecting when they get this. */
        request_reply(r, HTTP_NO_CONTENT, NULL);
        return;
    }
    r->exchange.resumable = true;
    r->exchange.place = (EventPlace){STREAM_NO_CALLS, 0};
    response_open_events(r, SLICE_NONE);
    exchange_pay_old_debts(r, last.pending);
    request_finish(r);
}

/* After a 404 to its GET, a client goes on waiting for the calls of that stream. */
static bool resumes_calls_of_lost_node(const Request *r) {
    char storage[EVENT_PENDING_MAX];
    EventId last;

    return r->exchange.operation == LINK_MCP_GET &&
           !slice_starts_with(r->head.session, slice_of(request_front(r)->terms.node.text)) &&
           event_id_parse(r->head.last_event_id, &last, storage) && last.pending.size > 0;
}

static void exchange_on_end(Request *r, LinkOutcome outcome, Slice payload) {
    Exchange *x = &r->exchange;
    const Debt *debt = r->response.is_batch ? NULL : LIST_FIRST(&x->debts, Debt, node);
    AUTO_BUFFER Buffer cause = {0};

    exchange_detach(x);
    buffer_append(&cause, outcome == LINK_NOT_ALLOWED ? SLICE("Forbidden: " NOT_ALLOWED)
                          : payload.size > 0          ? payload
                                                      : SLICE("Connection closed"));

    if (outcome == LINK_MOVED)
        LIST_FOREACH(Debt, moved, &x->debts, node)
            debt_free(moved);

    if (r->response.form == FORM_UNDECIDED &&
        (outcome == LINK_GONE || (outcome == LINK_NOT_FOUND && resumes_calls_of_lost_node(r))))
        exchange_on_gone(r);
    else if (r->response.form != FORM_UNDECIDED || outcome == LINK_MOVED ||
             (outcome == LINK_DONE && x->has_calls))
        exchange_conclude(r, buffer_string(&cause));
    else if (outcome == LINK_NOT_ALLOWED && payload.size > 0 && r->identity.is_oauth)
        challenge_for_scope(r, payload, NOT_ALLOWED);
    else if (x->operation == LINK_HEALTH)
        request_reply(r, outcome == LINK_DONE ? HTTP_OK : status_of(r, outcome),
                      outcome == LINK_DONE ? "ok" : buffer_string(&cause));
    else if (outcome == LINK_DONE)
        request_reply(r, x->operation == LINK_MCP_DELETE ? HTTP_OK : HTTP_ACCEPTED, NULL);
    else
        request_fail(r, status_of(r, outcome), debt ? (Slice){debt->id, debt->size} : SLICE_NONE,
                     request_error_code(r), buffer_string(&cause));
}

static int exchange_on_session(Request *r, Slice id) {
    Exchange *x = &r->exchange;

    for (size_t i = 0; i < id.size; i++)
        if (!strchr("0123456789abcdef", id.data[i]))
            return -EBADMSG;
    if (id.size >= sizeof r->response.session ||
        (is_stream(x) && r->response.form != FORM_UNDECIDED))
        return -EBADMSG;

    char *session = x->operation == LINK_SSE_GET ? x->session : r->response.session;
    slice_copy_to(session, id);
    session[id.size] = '\0';
    if (x->operation == LINK_SSE_GET)
        buffer_append(&x->endpoint, id);
    if (is_stream(x))
        response_open_events(r, buffer_slice(&x->endpoint));
    buffer_clear(&x->endpoint);

    char storage[EVENT_PENDING_MAX];
    EventId last;
    if (x->operation == LINK_SSE_GET && event_id_parse(r->head.last_event_id, &last, storage) &&
        last.pending.size > 0 && last.place.stream != x->place.stream)
        exchange_pay_old_debts(r, last.pending);
    return 0;
}

static int exchange_on_stream(Request *r, const LinkFrame *frame) {
    if (r->response.in_message || !link_parse_place(frame->payload, &r->exchange.place))
        return -EBADMSG;
    r->exchange.resumable = true;
    if (frame->header.value)
        response_prime(r);
    return 0;
}

static int exchange_on_data(Request *r, const LinkFrame *frame) {
    const LinkHeader *header = &frame->header;
    Exchange *x = &r->exchange;

    if (!!(header->flags & LINK_FIRST) == r->response.in_message)
        return -EBADMSG;
    if (header->flags & LINK_FIRST)
        response_begin_message(r, header->value, header->serial != 0);
    response_write_part(r, frame->payload);
    x->consumed += link_frame_cost(header);
    exchange_grant_credit(r);
    if (!(header->flags & LINK_LAST))
        return 0;

    if (header->serial != 0)
        exchange_settle(x, header->serial);
    x->place.position++;
    response_end_message(r);

    /* The pool's LINK_END follows, but perhaps in another read, which nginx would not wait for. */
    if (r->response.form == FORM_SIZED) {
        exchange_detach(x);
        request_finish(r);
    }
    return 0;
}

int exchange_on_frame(Request *r, const LinkFrame *frame) {
    const LinkHeader *header = &frame->header;
    Exchange *x = &r->exchange;

    switch (header->type) {
    case LINK_DATA:
        return exchange_on_data(r, frame);
    case LINK_CREDIT:
        link_sender_credit(&x->sender, &x->link->channel.output, header->value);
        channel_flush(&x->link->channel);
        return 0;
    case LINK_SESSION:
        return exchange_on_session(r, frame->payload);
    case LINK_STREAM:
        return exchange_on_stream(r, frame);
    case LINK_STATUS:
        r->response.status = header->value == HTTP_NOT_FOUND ? HTTP_NOT_FOUND : HTTP_BAD_REQUEST;
        return 0;
    case LINK_PENDING:
        return exchange_add_debt(x, header->serial, frame->payload);
    case LINK_CANCELLED:
        exchange_settle(x, header->serial);
        return 0;
    case LINK_END:
        r->response.retry_after = header->serial;
        exchange_on_end(r, header->value, frame->payload);
        return 0;
    default:
        return -EBADMSG;
    }
}
