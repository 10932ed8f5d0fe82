#include "front/http/cors.h"
#include "front/http/http-private.h"
#include "lib/base/text.h"

#define HELD_MAX (256 * KIB)
#define NO_LENGTH SIZE_MAX

/* Buffers for assembling one FastCGI record. Empty between calls. */
static Buffer scratch, event_id;

void http_response_release_scratch(void) {
    buffer_clear(&scratch);
    buffer_clear(&event_id);
}

void http_response_init(HttpResponse *response) {
    *response = (HttpResponse){.head.status = HTTP_OK};
    timer_init(&response->silence);
}

void http_response_clear(HttpResponse *response) {
    timer_stop(&response->silence);
    buffer_clear(&response->held);
}

ResponseHead *http_response_head(HttpRequest *r) {
    return &r->response.head;
}

ResponseForm http_response_form(const HttpRequest *r) {
    return r->response.form;
}

bool http_response_is_in_message(const HttpRequest *r) {
    return r->response.in_message;
}

bool http_response_is_drained(const HttpRequest *r) {
    return r->connection->channel.output.size == 0;
}

void http_response_set_source(HttpRequest *r, const ResponseSourceOps *ops, void *source) {
    r->response.source_ops = ops;
    r->response.source = source;
}

void http_response_await_reply(HttpRequest *r, bool waits_for_keepalive) {
    HttpServer *server = r->connection->server;

    timer_start(&r->response.silence,
                waits_for_keepalive ? &server->keepalives : &server->slow_calls);
}

static void send_bytes(HttpRequest *r, Slice bytes) {
    FcgiConnection *c = r->connection;

    if (r->stage == STAGE_BODY) {
        buffer_append(&c->early_reply, bytes);
        return;
    }
    fcgi_write_stdout(&c->channel.output, c->request_id, bytes);
    channel_flush(&c->channel);
}

static void send_scratch(HttpRequest *r) {
    r->connection->channel.output.failed |= scratch.failed || r->response.held.failed;
    send_bytes(r, buffer_slice(&scratch));
    buffer_reset(&scratch);
}

static void put(const char *text) {
    buffer_append(&scratch, slice_of(text));
}

static void put_header(const char *name, Slice value) {
    put(name);
    put(": ");
    buffer_append(&scratch, value);
    put("\r\n");
}

static const char *reason_of(HttpStatus status) {
    static const struct {
        HttpStatus status;
        const char *reason;
    } reasons[] = {
        {HTTP_ACCEPTED, "Accepted"},
        {HTTP_NO_CONTENT, "No Content"},
        {HTTP_BAD_REQUEST, "Bad Request"},
        {HTTP_UNAUTHORIZED, "Unauthorized"},
        {HTTP_FORBIDDEN, "Forbidden"},
        {HTTP_NOT_FOUND, "Not Found"},
        {HTTP_BAD_METHOD, "Method Not Allowed"},
        {HTTP_NOT_ACCEPTABLE, "Not Acceptable"},
        {HTTP_TOO_LARGE, "Content Too Large"},
        {HTTP_MISDIRECTED, "Misdirected Request"},
        {HTTP_TOO_MANY, "Too Many Requests"},
        {HTTP_BAD_GATEWAY, "Bad Gateway"},
        {HTTP_LOOP, "Loop Detected"},
        {HTTP_UNAVAILABLE, "Service Unavailable"},
    };

    for (size_t i = 0; i < ELEMENTSOF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "OK";
}

static void put_head(HttpRequest *r, HttpStatus status, const char *type, size_t length) {
    HttpResponse *response = &r->response;
    Decimal digits;

    if (status != HTTP_OK)
        buffer_printf(&scratch, "Status: %d %s\r\n", status, reason_of(status));
    if (type)
        put_header("Content-Type", slice_of(type));
    if (length == NO_LENGTH)
        put("X-Accel-Buffering: no\r\nCache-Control: no-cache, no-store, no-transform\r\n");
    else if (status != HTTP_NO_CONTENT)
        put_header("Content-Length", decimal_format(&digits, length));
    if (length != NO_LENGTH && !slice_is(r->head.method, "POST"))
        put("Cache-Control: no-store\r\n");

    if (status == HTTP_UNAVAILABLE || status == HTTP_TOO_MANY)
        put_header("Retry-After", decimal_format(&digits, MAX(response->head.retry_after, 1)));
    if (response->head.challenge)
        put_header("WWW-Authenticate", slice_of(response->head.challenge));
    if (status == HTTP_OK && *response->head.session)
        put_header("Mcp-Session-Id", slice_of(response->head.session));
    if (response->head.allow)
        put_header("Allow", slice_of(response->head.allow));
    if (response->head.more)
        put(response->head.more);
    if (response->head.cors)
        cors_write_headers(&scratch, &r->head);
    put("\r\n");
    timer_stop(&response->silence);
}

void http_response_write_whole(HttpRequest *r, HttpStatus status, const char *type, Slice body) {
    r->response.form = FORM_SIZED;
    put_head(r, status, type, body.size);
    send_scratch(r);
    if (!slice_is(r->head.method, "HEAD"))
        send_bytes(r, body);
}

static void expect_silence(HttpRequest *r) {
    timer_start(&r->response.silence, &r->connection->server->keepalives);
}

static void put_message_start(HttpResponse *response) {
    if (response->form == FORM_EVENTS)
        sse_begin_event(&scratch, "message");
    else if (response->head.is_batch)
        put(response->has_messages ? "," : "[");
    response->has_messages = true;
}

static void put_message_part(HttpResponse *response, Slice part) {
    if (response->form == FORM_EVENTS)
        sse_write_data(&response->encoder, &scratch, part);
    else
        buffer_append(&scratch, part);
}

/* Writes the held replies. The last one may be incomplete. */
static void put_held(HttpResponse *response) {
    for (Slice rest = buffer_slice(&response->held), line; rest.size > 0;) {
        bool complete = slice_split(&rest, '\n', &line);

        put_message_start(response);
        put_message_part(response, line);
        if (complete && response->form == FORM_EVENTS)
            sse_end_event(&response->encoder, &scratch, SLICE_NONE);
    }
    buffer_reset(&response->held);
}

static void put_opening(HttpRequest *r) {
    HttpResponse *response = &r->response;
    bool events = accept_allows(&r->head.accept, MEDIA_EVENTS);

    response->form = events ? FORM_EVENTS : FORM_OPEN_JSON;
    put_head(r, HTTP_OK, events ? "text/event-stream" : "application/json", NO_LENGTH);
    put_held(response);
    expect_silence(r);
}

/* Returns an empty id if the stream cannot be resumed. */
static Slice current_id(HttpRequest *r) {
    buffer_reset(&event_id);
    r->response.source_ops->write_event_id(r->response.source, &event_id);
    r->response.has_ids |= event_id.size > 0;
    return buffer_slice(&event_id);
}

void http_response_open_events(HttpRequest *r, Slice endpoint) {
    put_opening(r);
    if (endpoint.data) {
        sse_begin_event(&scratch, "endpoint");
        sse_write_data(&r->response.encoder, &scratch, endpoint);
        sse_end_event(&r->response.encoder, &scratch, current_id(r));
    } else
        sse_write_comment(&scratch, "connected", false);
    send_scratch(r);
}

void http_response_prime(HttpRequest *r, bool is_closing) {
    if (r->response.form == FORM_UNDECIDED)
        put_opening(r);
    if (r->response.form == FORM_EVENTS)
        sse_write_priming(&scratch, current_id(r), is_closing);
    send_scratch(r);
}

void http_response_begin_message(HttpRequest *r, size_t size, bool is_reply) {
    HttpResponse *response = &r->response;
    bool plain = is_reply &&
                 (response->head.status != HTTP_OK || accept_allows(&r->head.accept, MEDIA_JSON));

    response->in_message = true;
    if (response->form == FORM_UNDECIDED) {
        if (plain && response->head.is_batch && response->held.size + size < HELD_MAX)
            return;
        if (plain && !response->head.is_batch) {
            response->form = FORM_SIZED;
            put_head(r, response->head.status, "application/json", size);
        } else
            put_opening(r);
    }
    /* Sent with the first part, which follows at once. */
    put_message_start(response);
}

void http_response_write_part(HttpRequest *r, Slice part) {
    if (r->response.form == FORM_UNDECIDED) {
        buffer_append(&r->response.held, part);
    } else if (r->response.form == FORM_SIZED && scratch.size == 0) {
        send_bytes(r, part);
    } else {
        put_message_part(&r->response, part);
        send_scratch(r);
    }
}

void http_response_end_message(HttpRequest *r) {
    HttpResponse *response = &r->response;

    response->in_message = false;
    if (response->form == FORM_UNDECIDED) {
        buffer_append_char(&response->held, '\n');
    } else if (response->form == FORM_EVENTS) {
        sse_end_event(&response->encoder, &scratch, current_id(r));
        send_scratch(r);
        expect_silence(r);
    }
}

void http_response_write_reply(HttpRequest *r, Slice reply) {
    http_response_begin_message(r, reply.size, true);
    http_response_write_part(r, reply);
    http_response_end_message(r);
}

bool http_response_abandon_message(HttpRequest *r) {
    HttpResponse *response = &r->response;

    if (!response->in_message)
        return true;
    response->in_message = false;

    if (response->form == FORM_UNDECIDED) {
        while (response->held.size > 0 && response->held.data[response->held.size - 1] != '\n')
            response->held.size--;
    } else if (response->form == FORM_EVENTS) {
        sse_abandon_event(&response->encoder, &scratch);
        send_scratch(r);
    }
    return response->form == FORM_UNDECIDED || response->form == FORM_EVENTS;
}

void http_response_complete(HttpRequest *r) {
    HttpResponse *response = &r->response;

    if (response->form == FORM_UNDECIDED && response->held.size > 0) {
        /* Each line end becomes a comma or the closing bracket. */
        response->form = FORM_SIZED;
        put_head(r, HTTP_OK, "application/json", response->held.size + 1);
        put_held(response);
    } else if (response->form == FORM_UNDECIDED) {
        /* Every call was cancelled. Clients accept an empty stream for that, but not empty JSON. */
        if (accept_allows(&r->head.accept, MEDIA_EVENTS))
            put_opening(r);
        else
            put_head(r, HTTP_ACCEPTED, NULL, 0);
    }

    if (response->head.is_batch &&
        (response->form == FORM_SIZED || response->form == FORM_OPEN_JSON))
        put(response->has_messages ? "]" : "[]");
    send_scratch(r);
}

void http_response_on_silence(Timer *timer) {
    HttpRequest *r = CONTAINER_OF(timer, HttpRequest, response.silence);
    HttpResponse *response = &r->response;
    bool blocked = !http_response_is_drained(r);
    bool opening = response->form == FORM_UNDECIDED;

    if (opening)
        put_opening(r);
    else
        expect_silence(r);
    if (opening && response->form == FORM_EVENTS)
        response->source_ops->opened(response->source);

    if (!response->in_message && !blocked) {
        if (response->form == FORM_OPEN_JSON)
            put(" ");
        else if (opening || !r->connection->server->keepalive_is_event)
            sse_write_comment(&scratch, opening ? "waiting" : "keepalive", response->has_ids);
        else
            sse_write_event(&scratch, "keepalive", SLICE("{}"));
    }
    send_scratch(r);
}
