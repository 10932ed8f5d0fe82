#include "front/request.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "front/challenge.h"
#include "front/guard.h"
#include "front/serve.h"
#include "protocol/mcp/jsonrpc.h"
#include "protocol/mcp/revision.h"

/* Several times what nginx lets a client send by default. */
#define PARAMS_MAX (256 * KIB)

/* Smaller bodies pass whatever is in memory: a cancellation may be what frees it. */
#define SMALL_BODY (16 * KIB)

Request *request_new(Connection *c) {
    Request *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (Request){.connection = c};
    c->front->n_requests++;
    list_init(&r->waiting_node);
    exchange_init(&r->exchange);
    response_init(&r->response);
    return r;
}

void request_free(Request *r) {
    if (!r)
        return;
    r->connection->request = NULL;
    list_remove(&r->waiting_node);
    if (r->awaits_keys)
        channel_pause(&r->connection->channel, false);
    identity_clear(&r->identity);
    exchange_clear(&r->exchange);
    response_clear(&r->response);
    envelope_free(&r->body);
    buffer_clear(&r->params);
    free(r);
}

void request_finish(Request *r) {
    Connection *c = r->connection;

    /* In the same write as the last of the body, or nginx does not reuse the connection. */
    fcgi_write_end_request(&c->channel.output, c->request_id, FCGI_REQUEST_COMPLETE);
    /* Nor does it if more follows. Otherwise its next request could come just before we close. */
    if (c->front->stopping || c->is_surplus) {
        fcgi_write_end_request(&c->channel.output, c->request_id, FCGI_REQUEST_COMPLETE);
        c->closing = true;
    }
    channel_flush(&c->channel);
    request_free(r);
}

void request_reply(Request *r, HttpStatus status, const char *text) {
    response_write_whole(r, status, text ? "text/plain; charset=utf-8" : NULL, slice_of(text));
    request_finish(r);
}

void request_fail(Request *r, HttpStatus status, Slice id, int code, const char *message) {
    AUTO_BUFFER Buffer body = {0};

    jsonrpc_write_error(&body, id, code, message);
    response_write_whole(r, status, "application/json", buffer_slice(&body));
    request_finish(r);
}

int request_error_code(const Request *r) {
    return r->is_stateless ? JSONRPC_INTERNAL_ERROR : JSONRPC_SERVER_ERROR;
}

void request_refuse(Request *r, HttpStatus status, const char *format, ...) {
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    request_fail(r, status, SLICE_NONE, request_error_code(r), message);
}

static void request_refuse_size(Request *r) {
    size_t limit = request_front(r)->terms.max_message_size;

    log_limited("refused a message of more than %zu bytes: raise \"maxMessageSize\" to allow it",
                limit);
    request_refuse(r, HTTP_TOO_LARGE, "Too large: the limit is %zu bytes (maxMessageSize)", limit);
}

/* Only once nginx has sent all of it, or the connection's end would overtake the answer. */
static void request_refuse_surplus(Request *r) {
    log_limited("a request is turned away: few descriptors are left (LimitNOFILE= or ulimit -n)");
    request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay has too many open connections");
}

static bool needs_login(const Request *r) {
    return !slice_is(r->head.method, "OPTIONS") && !r->is_health_check &&
           !(request_front(r)->config->auth.mode == AUTH_LOGIN && challenge_is_probe(&r->head));
}

/* Before any of the body is kept, so that a stranger cannot make us hold one. */
static int request_on_head(Request *r) {
    const Front *front = request_front(r);
    const Head *head = &r->head;
    const char *refusal = NULL;
    uint64_t length;

    r->stage = STAGE_BODY;
    r->is_stateless =
        head->session.size == 0 && slice_is(head->protocol_version, REVISION_STATELESS);
    r->response.cors = guard_allows_origin(front->config, head);
    r->edge = edge_choice_parse(head->edge);
    /* A host that is no node has no edge. But a probe must never be taken for a client's GET. */
    if (!*front->terms.node.text && r->edge != EDGE_PROBE)
        r->edge = EDGE_NONE;
    r->is_health_check = slice_is(head->route, HEALTH_PATH) || r->edge == EDGE_PROBE;
    if (!r->is_health_check)
        refusal = guard_check(front->config, head);

    if (refusal)
        request_refuse(r, HTTP_FORBIDDEN, "%s", refusal);
    else if (head->conflicted)
        request_refuse(r, HTTP_BAD_REQUEST, "The header %s has two values", head->conflicted);
    else if (!needs_login(r) || !login_admit(r))
        return 0;
    else if (decimal_parse(head->content_length, &length) && length > front->terms.max_message_size)
        request_refuse_size(r);
    else if (slice_is(head->method, "POST"))
        return (r->body = envelope_new()) ? 0 : -ENOMEM;
    return 0;
}

int request_take_params(Request *r, Slice content) {
    if (r->stage != STAGE_PARAMS)
        return -EBADMSG;
    if (content.size == 0)
        return head_parse(buffer_slice(&r->params), &r->head) ?: request_on_head(r);

    buffer_append(&r->params, content);
    return r->params.failed ? -ENOMEM : r->params.size > PARAMS_MAX ? -E2BIG : 0;
}

static void request_add_to_body(Request *r, Slice content) {
    const Terms *terms = &request_front(r)->terms;
    size_t size = envelope_size(r->body) + content.size;

    if (size > terms->max_message_size) {
        request_refuse_size(r);
    } else if (size > SMALL_BODY && buffer_memory_in_use() > terms_memory_budget(terms)) {
        log_limited("a message is turned away: too much is waiting in memory (maxMessageSize)");
        request_refuse(r, HTTP_UNAVAILABLE, "The relay holds too many large messages");
    } else if (envelope_feed(r->body, content) < 0) {
        envelope_free(&r->body);
        log_limited("a message is turned away: %s", strerror(ENOMEM));
        request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    }
}

int request_take_body(Request *r, Slice content) {
    if (r->stage != STAGE_BODY)
        return r->stage == STAGE_PARAMS ? -EBADMSG : 0;
    if (content.size > 0) {
        if (r->body)
            request_add_to_body(r, content);
        return 0;
    }

    r->stage = STAGE_COMPLETE;
    if (r->body && envelope_finish(r->body) < 0)
        return -ENOMEM;
    if (r->connection->is_surplus)
        request_refuse_surplus(r);
    else if (!r->awaits_keys)
        serve(r);
    return 0;
}
