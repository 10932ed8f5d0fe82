#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "front/http/http-private.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

/* Several times what nginx lets a client send by default. */
#define PARAMS_MAX (256 * KIB)

HttpRequest *http_request_new(FcgiConnection *c) {
    HttpRequest *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (HttpRequest){.connection = c};
    c->server->n_requests++;
    http_response_init(&r->response);
    return r;
}

void http_request_free(HttpRequest *r) {
    if (!r)
        return;
    r->connection->request = NULL;
    http_request_pause(r, false);
    if (r->userdata)
        r->connection->server->ops->freed(r->userdata);
    http_response_clear(&r->response);
    envelope_free(&r->body);
    buffer_clear(&r->params);
    free(r);
}

void http_request_set_userdata(HttpRequest *r, void *userdata) {
    r->userdata = userdata;
}

void *http_request_userdata(const HttpRequest *r) {
    return r->userdata;
}

const RequestHead *http_request_head(const HttpRequest *r) {
    return &r->head;
}

Slice http_request_params(const HttpRequest *r) {
    return buffer_slice(&r->params);
}

bool http_request_has_method(const HttpRequest *r, const char *method) {
    return slice_is(r->head.method, method);
}

bool http_request_is_complete(const HttpRequest *r) {
    return r->stage == STAGE_COMPLETE;
}

const Envelope *http_request_body(const HttpRequest *r) {
    return r->body;
}

void http_request_drop_body(HttpRequest *r) {
    envelope_free(&r->body);
}

void http_request_pause(HttpRequest *r, bool paused) {
    if (paused != r->is_paused)
        channel_pause(&r->connection->channel, paused);
    r->is_paused = paused;
}

void http_request_accept_only_json(HttpRequest *r) {
    r->head.accept = (Accept){.given = true, .allowed[MEDIA_JSON] = true};
}

void http_request_set_stateless(HttpRequest *r) {
    r->is_stateless = true;
}

bool http_request_is_stateless(const HttpRequest *r) {
    return r->is_stateless;
}

int http_request_error_code(const HttpRequest *r) {
    return r->is_stateless ? JSONRPC_INTERNAL_ERROR : JSONRPC_SERVER_ERROR;
}

/*
 * If a response ends while nginx is still reading the request, nginx closes the client's connection
 * despite having sent "keep-alive". The client's next request, such as the first of an OAuth flow,
 * would be lost. So such a response is held until the end of the body.
 */
void http_request_finish(HttpRequest *r) {
    FcgiConnection *c = r->connection;

    if (r->stage == STAGE_BODY)
        timer_start(&c->early_reply_timer, &c->server->early_replies);
    else
        fcgi_connection_end_request(c);
    http_request_free(r);
}

void http_request_cut_off(HttpRequest *r) {
    FcgiConnection *c = r->connection;

    fcgi_write_break(&c->channel.output);
    c->closing = true;
    channel_flush(&c->channel);
    http_request_free(r);
}

void http_request_reply(HttpRequest *r, HttpStatus status, const char *text) {
    http_response_write_whole(r, status, text ? "text/plain; charset=utf-8" : NULL, slice_of(text));
    http_request_finish(r);
}

void http_request_reply_json(HttpRequest *r, HttpStatus status, Slice json) {
    http_response_write_whole(r, status, "application/json", json);
    http_request_finish(r);
}

void http_request_fail(HttpRequest *r, HttpStatus status, Slice id, int code, const char *message) {
    AUTO_BUFFER Buffer body = {0};

    if (accept_wants_html(&r->head.accept) && http_request_has_method(r, "GET") &&
        status < HTTP_TOO_LARGE) {
        r->connection->server->ops->explain(r->connection->server->owner, r, status, message);
        return;
    }
    jsonrpc_write_error(&body, id, code, message);
    http_request_reply_json(r, status, buffer_slice(&body));
}

void http_request_refuse(HttpRequest *r, HttpStatus status, const char *format, ...) {
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    http_request_fail(r, status, SLICE_NONE, http_request_error_code(r), message);
}

static const SharedSettings *shared_settings_of(const HttpRequest *r) {
    return r->connection->server->shared;
}

static void http_request_refuse_size(HttpRequest *r) {
    size_t limit = shared_settings_of(r)->max_message_size;

    log_limited("refused a message of more than %zu bytes: raise \"maxMessageSize\" to allow it",
                limit);
    http_request_refuse(r, HTTP_TOO_LARGE, "Too large: the limit is %zu bytes (maxMessageSize)",
                        limit);
}

int http_request_accept_body(HttpRequest *r) {
    uint64_t length;

    if (decimal_parse(r->head.content_length, &length) &&
        length > shared_settings_of(r)->max_message_size)
        http_request_refuse_size(r);
    else if (http_request_has_method(r, "POST") && !(r->body = envelope_new()))
        return -ENOMEM;
    return 0;
}

static int http_request_on_head(HttpRequest *r) {
    const HttpServer *server = r->connection->server;

    r->stage = STAGE_BODY;
    return server->ops->head(server->owner, r);
}

int http_request_take_params(HttpRequest *r, Slice content) {
    if (r->stage != STAGE_PARAMS)
        return -EBADMSG;
    if (content.size == 0)
        return request_head_parse(buffer_slice(&r->params), &r->head) ?: http_request_on_head(r);

    buffer_append(&r->params, content);
    return r->params.failed ? -ENOMEM : r->params.size > PARAMS_MAX ? -E2BIG : 0;
}

static void http_request_add_to_body(HttpRequest *r, Slice content) {
    const HttpServer *server = r->connection->server;
    size_t size = envelope_size(r->body) + content.size;

    if (size > shared_settings_of(r)->max_message_size) {
        http_request_refuse_size(r);
    } else if (server->ops->make_room(r->userdata, size) && envelope_feed(r->body, content) < 0) {
        envelope_free(&r->body);
        log_limited("a message is turned away: %s", strerror(ENOMEM));
        http_request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    }
}

/* Called only once nginx has sent the whole request, or our close would overtake the response. */
static void http_request_refuse_surplus(HttpRequest *r) {
    log_limited("a request is turned away: few descriptors are left (LimitNOFILE= or ulimit -n)");
    http_request_refuse(r, HTTP_UNAVAILABLE,
                        "Unavailable: the relay has too many open connections");
}

int http_request_take_body(HttpRequest *r, Slice content) {
    if (r->stage != STAGE_BODY)
        return r->stage == STAGE_PARAMS ? -EBADMSG : 0;
    if (content.size > 0) {
        if (r->body)
            http_request_add_to_body(r, content);
        return 0;
    }

    r->stage = STAGE_COMPLETE;
    if (r->body && envelope_finish(r->body) < 0)
        return -ENOMEM;
    if (r->connection->uses_spare_fd)
        http_request_refuse_surplus(r);
    else
        r->connection->server->ops->complete(r->userdata);
    return 0;
}
