#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "front/http/http-private.h"
#include "protocol/mcp/jsonrpc.h"

/* Several times what nginx lets a client send by default. */
#define PARAMS_MAX (256 * KIB)

Request *request_new(Connection *c) {
    Request *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (Request){.connection = c};
    c->server->n_requests++;
    response_init(&r->response);
    return r;
}

void request_free(Request *r) {
    if (!r)
        return;
    r->connection->request = NULL;
    request_pause(r, false);
    if (r->userdata)
        r->connection->server->ops->freed(r->userdata);
    response_clear(&r->response);
    envelope_free(&r->body);
    buffer_clear(&r->params);
    free(r);
}

void request_set_userdata(Request *r, void *userdata) {
    r->userdata = userdata;
}

void *request_userdata(const Request *r) {
    return r->userdata;
}

const Head *request_head(const Request *r) {
    return &r->head;
}

Slice request_params(const Request *r) {
    return buffer_slice(&r->params);
}

bool request_has_method(const Request *r, const char *method) {
    return slice_is(r->head.method, method);
}

bool request_is_complete(const Request *r) {
    return r->stage == STAGE_COMPLETE;
}

const Envelope *request_body(const Request *r) {
    return r->body;
}

void request_drop_body(Request *r) {
    envelope_free(&r->body);
}

void request_pause(Request *r, bool paused) {
    if (paused != r->is_paused)
        channel_pause(&r->connection->channel, paused);
    r->is_paused = paused;
}

void request_accept_only_json(Request *r) {
    r->head.accept = (Accept){.given = true, .allowed[MEDIA_JSON] = true};
}

void request_set_stateless(Request *r) {
    r->is_stateless = true;
}

bool request_is_stateless(const Request *r) {
    return r->is_stateless;
}

int request_error_code(const Request *r) {
    return r->is_stateless ? JSONRPC_INTERNAL_ERROR : JSONRPC_SERVER_ERROR;
}

/*
 * If a response ends while nginx still reads the request, nginx closes the client's connection,
 * although it has said "keep-alive". The client's next request, such as the first of a login, would
 * be lost with it. So such a response waits for the end of the body.
 */
void request_finish(Request *r) {
    Connection *c = r->connection;

    if (r->stage == STAGE_BODY)
        timer_start(&c->early_reply_timer, &c->server->early_replies);
    else
        connection_end_request(c);
    request_free(r);
}

void request_cut_off(Request *r) {
    Connection *c = r->connection;

    fcgi_write_break(&c->channel.output);
    c->closing = true;
    channel_flush(&c->channel);
    request_free(r);
}

void request_reply(Request *r, HttpStatus status, const char *text) {
    response_write_whole(r, status, text ? "text/plain; charset=utf-8" : NULL, slice_of(text));
    request_finish(r);
}

void request_reply_json(Request *r, HttpStatus status, Slice json) {
    response_write_whole(r, status, "application/json", json);
    request_finish(r);
}

void request_fail(Request *r, HttpStatus status, Slice id, int code, const char *message) {
    AUTO_BUFFER Buffer body = {0};

    if (accept_is_browsers(&r->head.accept) && request_has_method(r, "GET") &&
        status < HTTP_TOO_LARGE) {
        r->connection->server->ops->explain(r->connection->server->owner, r, status, message);
        return;
    }
    jsonrpc_write_error(&body, id, code, message);
    request_reply_json(r, status, buffer_slice(&body));
}

void request_refuse(Request *r, HttpStatus status, const char *format, ...) {
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    request_fail(r, status, SLICE_NONE, request_error_code(r), message);
}

static const Terms *terms_of(const Request *r) {
    return r->connection->server->terms;
}

static void request_refuse_size(Request *r) {
    size_t limit = terms_of(r)->max_message_size;

    log_limited("refused a message of more than %zu bytes: raise \"maxMessageSize\" to allow it",
                limit);
    request_refuse(r, HTTP_TOO_LARGE, "Too large: the limit is %zu bytes (maxMessageSize)", limit);
}

int request_accept_body(Request *r) {
    uint64_t length;

    if (decimal_parse(r->head.content_length, &length) && length > terms_of(r)->max_message_size)
        request_refuse_size(r);
    else if (request_has_method(r, "POST") && !(r->body = envelope_new()))
        return -ENOMEM;
    return 0;
}

static int request_on_head(Request *r) {
    const HttpServer *server = r->connection->server;

    r->stage = STAGE_BODY;
    return server->ops->head(server->owner, r);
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
    const HttpServer *server = r->connection->server;
    size_t size = envelope_size(r->body) + content.size;

    if (size > terms_of(r)->max_message_size) {
        request_refuse_size(r);
    } else if (server->ops->make_room(r->userdata, size) && envelope_feed(r->body, content) < 0) {
        envelope_free(&r->body);
        log_limited("a message is turned away: %s", strerror(ENOMEM));
        request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    }
}

/* Only once nginx has sent all of it, or the connection's end would overtake the answer. */
static void request_refuse_surplus(Request *r) {
    log_limited("a request is turned away: few descriptors are left (LimitNOFILE= or ulimit -n)");
    request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay has too many open connections");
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
    else
        r->connection->server->ops->complete(r->userdata);
    return 0;
}
