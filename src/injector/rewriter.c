#include "injector/rewriter.h"

#include <ctype.h>
#include <inttypes.h>

#include "injector/swap.h"
#include "lib/base/text.h"
#include "lib/http/host-list.h"
#include "lib/http/url.h"

/* Limits how much output one piece of compressed input can produce. */
#define SMALL_PIECE_SIZE 256

/* The return values of http-parser's on_headers_complete. */
enum { HAS_BODY = 0, HAS_NO_BODY = 1, IS_UPGRADED = 2, IS_BAD = -1 };

#define OF_REQUEST(p) CONTAINER_OF(p, Rewriter, request.parser)
#define OF_RESPONSE(p) CONTAINER_OF(p, Rewriter, response.parser)

/* Sends the server an error response, unless the host's response has already begun. */
static int fail(Rewriter *r, enum http_status status, const char *cause) {
    if (r->state != REWRITER_OPEN)
        return IS_BAD;
    buffer_reset(&r->note);
    buffer_printf(&r->note, "fails: %s (sandbox.secrets)", cause);
    r->state = r->response_state > MESSAGE_STATE_HEAD ? REWRITER_BROKEN : REWRITER_CLOSING;
    if (r->state == REWRITER_CLOSING)
        buffer_printf(&r->to_server,
                      "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: "
                      "%zu\r\nConnection: close\r\n\r\n"
                      "mcp-relay: %s\n",
                      status, http_status_str(status), strlen("mcp-relay: \n") + strlen(cause),
                      cause);
    return IS_BAD;
}

static bool is_for_our_host(const Rewriter *r) {
    uint64_t port = r->port;
    Authority authority;
    Slice value;

    return http_head_find(&r->request, "Host", &value) == 1 && authority_parse(value, &authority) &&
           (!authority.port.data || decimal_parse(authority.port, &port)) && port == r->port &&
           host_list_has((char *[]){(char *)r->host, NULL}, authority.host, ANY_PORT);
}

static void write_framing(const http_parser *p, bool is_chunked, bool keeps_length, Buffer *out) {
    if (is_chunked)
        buffer_printf(out, "Transfer-Encoding: chunked\r\n");
    else if (keeps_length && (p->flags & F_CONTENTLENGTH))
        buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", p->content_length);
}

#define WEBSOCKET_FIELDS "Connection: Upgrade\r\nUpgrade: websocket\r\n"

/* Turns compression off, since a key could not be seen in compressed data. */
static void write_request_head(Rewriter *r) {
    const http_parser *p = &r->request.parser;
    Swap swap = {r->keyring, r->host, r->port, &r->request, &r->body.redactor.sent, &r->note};
    Buffer *out = &r->to_host;

    buffer_printf(out, "%s ", http_method_str(p->method));
    swap_write_target(&swap, out);
    buffer_printf(out, " HTTP/1.1\r\n");
    for (HttpField field = {0}; http_head_next(&r->request, &field);)
        if (!http_field_is_hop_by_hop(&field) && !http_field_is(&field, "Accept-Encoding") &&
            !http_field_is(&field, "Sec-WebSocket-Extensions"))
            swap_write_field(&swap, &field, out);
    write_framing(p, p->flags & F_CHUNKED, true, out);
    buffer_printf(out, "%sAccept-Encoding: identity\r\n\r\n",
                  r->wants_websocket ? WEBSOCKET_FIELDS : "");
}

static int on_request_head(http_parser *p) {
    Rewriter *r = OF_REQUEST(p);
    Slice protocol;

    if (!http_head_complete(&r->request) || p->http_major != 1 || p->method == HTTP_CONNECT ||
        !slice_starts_with(buffer_slice(&r->request.start), SLICE("/")))
        return fail(r, HTTP_STATUS_BAD_REQUEST, "the request is not plain HTTP/1.1 for a path");
    if (!is_for_our_host(r))
        return fail(r, HTTP_STATUS_MISDIRECTED_REQUEST, "the Host header is not the name in TLS");

    http_head_find(&r->request, "Upgrade", &protocol);
    r->wants_websocket = p->upgrade && slice_is_nocase(protocol, "websocket");
    r->is_last = !http_should_keep_alive(p) || p->http_minor == 0;
    r->version_match = 0;
    write_request_head(r);
    r->request_state = MESSAGE_STATE_BODY;
    r->response_state = MESSAGE_STATE_HEAD;
    return HAS_BODY;
}

/*
 * A host that leaves a body unread parses it as the next request. If the body could be the start of
 * one, the connection closes after this response, so that no request with a key follows.
 */
static void watch_body(Rewriter *r, Slice bytes) {
    static const char version[] = "http/1";

    for (size_t i = 0; i < bytes.size && !r->is_last; i++) {
        int c = tolower((unsigned char)bytes.data[i]);

        r->version_match = c == version[r->version_match] ? r->version_match + 1 : c == version[0];
        r->is_last = r->version_match == strlen(version);
    }
}

static int on_request_body(http_parser *p, const char *data, size_t size) {
    Rewriter *r = OF_REQUEST(p);

    watch_body(r, (Slice){data, size});
    (p->flags & F_CHUNKED ? http_write_chunk : buffer_append)(&r->to_host, (Slice){data, size});
    return 0;
}

static int on_request_end(http_parser *p) {
    Rewriter *r = OF_REQUEST(p);

    if (p->flags & F_CHUNKED)
        buffer_append(&r->to_host, HTTP_LAST_CHUNK);
    r->request_state = MESSAGE_STATE_DONE;
    http_parser_pause(p, true);
    return 0;
}

static bool is_interim(const http_parser *p) {
    return p->status_code / 100 == 1;
}

static void write_response_head(Rewriter *r, bool keeps_length, const char *more) {
    const http_parser *p = &r->response.parser;
    AUTO_BUFFER Buffer head = {0};

    buffer_printf(&head, "%s\r\n", buffer_string(&r->response.start));
    for (HttpField field = {0}; http_head_next(&r->response, &field);)
        if (!http_field_is_hop_by_hop(&field) &&
            !(r->body.is_compressed && http_field_is(&field, "Content-Encoding")))
            http_write_field(&head, field.name, field.value);
    buffer_printf(&r->to_server, "HTTP/1.1 %03u ", (unsigned)p->status_code);
    r->body.redactor.keeps_size = false;
    redactor_finish(&r->body.redactor, buffer_slice(&head), &r->to_server);
    write_framing(p, r->body.is_chunked, keeps_length, &r->to_server);
    buffer_printf(&r->to_server, "%s\r\n", more);
    r->to_server.failed |= head.failed;
}

static int begin_websocket(Rewriter *r) {
    Slice value;

    if (!r->wants_websocket || r->request_state != MESSAGE_STATE_DONE ||
        http_head_find(&r->response, "Sec-WebSocket-Extensions", &value) > 0)
        return fail(r, HTTP_STATUS_BAD_GATEWAY, "it switches to a protocol that was not asked for");
    write_response_head(r, false, WEBSOCKET_FIELDS);
    r->request_state = r->response_state = MESSAGE_STATE_WEBSOCKET;
    return IS_UPGRADED;
}

static int begin_final_response(Rewriter *r) {
    const http_parser *p = &r->response.parser;
    bool has_body = r->request.parser.method != HTTP_HEAD &&
                    p->status_code != HTTP_STATUS_NO_CONTENT &&
                    p->status_code != HTTP_STATUS_NOT_MODIFIED;
    Slice coding;

    if (has_body && (http_head_find(&r->response, "Content-Encoding", &coding) > 1 ||
                     !response_body_begin(&r->body, coding)))
        return fail(r, HTTP_STATUS_BAD_GATEWAY,
                    "its response has a Content-Encoding in which a key could not be seen");

    bool keeps_length = !has_body || ((p->flags & F_CONTENTLENGTH) && !r->body.is_compressed &&
                                      redactor_fits_sizes(&r->body.redactor));
    r->body.is_chunked = !keeps_length && r->request.parser.http_minor > 0;
    r->is_last |= (p->flags & F_CONNECTION_CLOSE) || (has_body && !http_should_keep_alive(p));
    write_response_head(r, keeps_length, r->is_last ? "Connection: close\r\n" : "");
    r->body.redactor.keeps_size = keeps_length;
    r->response_state = MESSAGE_STATE_BODY;
    return has_body ? HAS_BODY : HAS_NO_BODY;
}

static int on_response_head(http_parser *p) {
    Rewriter *r = OF_RESPONSE(p);

    r->body.is_chunked = false;
    if (!http_head_complete(&r->response))
        return fail(r, HTTP_STATUS_BAD_GATEWAY, "its response is not plain HTTP/1.1");
    if (p->status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return begin_websocket(r);
    if (!is_interim(p))
        return begin_final_response(r);
    write_response_head(r, false, "");
    return HAS_NO_BODY;
}

static int fail_to_decompress(Rewriter *r) {
    return fail(r, HTTP_STATUS_BAD_GATEWAY, "its response cannot be decompressed");
}

static int on_response_body(http_parser *p, const char *data, size_t size) {
    Rewriter *r = OF_RESPONSE(p);

    return response_body_feed(&r->body, (Slice){data, size}, &r->to_server) ? 0
                                                                            : fail_to_decompress(r);
}

static int on_response_end(http_parser *p) {
    Rewriter *r = OF_RESPONSE(p);

    if (r->response_state == MESSAGE_STATE_BODY && !response_body_end(&r->body, &r->to_server))
        return fail_to_decompress(r);
    http_parser_pause(p, true);
    return 0;
}

static void await_request(Rewriter *r) {
    http_head_reset(&r->request, HTTP_REQUEST);
    r->request_state = MESSAGE_STATE_HEAD;
    r->response_state = MESSAGE_STATE_NONE;
}

void rewriter_init(Rewriter *r, const Keyring *keyring, const char *host, unsigned port) {
    *r = (Rewriter){keyring, host, port, .body.redactor.keyring = keyring};
    http_head_reset(&r->response, HTTP_RESPONSE);
    await_request(r);
}

void rewriter_clear(Rewriter *r) {
    buffer_clear(&r->to_host);
    buffer_clear(&r->to_server);
    buffer_clear(&r->note);
    http_head_clear(&r->request);
    http_head_clear(&r->response);
    response_body_clear(&r->body);
}

static void check_memory(Rewriter *r) {
    if (r->to_host.failed || r->to_server.failed)
        r->state = REWRITER_BROKEN;
}

void rewriter_take_request(Rewriter *r, Slice *bytes) {
    static const http_parser_settings settings = {.on_url = http_head_on_start,
                                                  .on_header_field = http_head_on_name,
                                                  .on_header_value = http_head_on_value,
                                                  .on_headers_complete = on_request_head,
                                                  .on_body = on_request_body,
                                                  .on_message_complete = on_request_end};
    http_parser *p = &r->request.parser;

    if (bytes->size == 0 || r->state != REWRITER_OPEN || r->request_state == MESSAGE_STATE_DONE ||
        r->to_host.size >= REWRITER_OUTPUT_LIMIT ||
        (r->request_state == MESSAGE_STATE_HEAD && r->to_server.size > 0))
        return;
    if (r->request_state == MESSAGE_STATE_WEBSOCKET)
        buffer_append(&r->to_host, slice_take(bytes, bytes->size));
    else
        slice_take(bytes, http_parser_execute(p, &settings, bytes->data, bytes->size));
    if (HTTP_PARSER_ERRNO(p) != HPE_OK && HTTP_PARSER_ERRNO(p) != HPE_PAUSED)
        fail(r, HTTP_STATUS_BAD_REQUEST, http_errno_description(HTTP_PARSER_ERRNO(p)));
    check_memory(r);
}

static void finish_response(Rewriter *r) {
    http_head_reset(&r->response, HTTP_RESPONSE);
    if (r->response_state != MESSAGE_STATE_BODY)
        return;
    if (r->is_last || r->request_state != MESSAGE_STATE_DONE)
        r->state = REWRITER_CLOSING;
    else
        await_request(r);
}

/* An empty piece is the end of the input. */
static size_t parse_response(Rewriter *r, Slice piece) {
    static const http_parser_settings settings = {.on_status = http_head_on_start,
                                                  .on_header_field = http_head_on_name,
                                                  .on_header_value = http_head_on_value,
                                                  .on_headers_complete = on_response_head,
                                                  .on_body = on_response_body,
                                                  .on_message_complete = on_response_end};
    http_parser *p = &r->response.parser;
    size_t size = http_parser_execute(p, &settings, piece.data, piece.size);

    if (HTTP_PARSER_ERRNO(p) == HPE_PAUSED)
        finish_response(r);
    else if (HTTP_PARSER_ERRNO(p) != HPE_OK)
        fail(r, HTTP_STATUS_BAD_GATEWAY, http_errno_description(HTTP_PARSER_ERRNO(p)));
    return size;
}

void rewriter_take_response(Rewriter *r, Slice *bytes) {
    while (bytes->size > 0 && r->state == REWRITER_OPEN &&
           r->to_server.size < REWRITER_OUTPUT_LIMIT) {
        bool is_plain = r->response_state == MESSAGE_STATE_BODY && !r->body.is_compressed;

        if (r->response_state == MESSAGE_STATE_NONE)
            r->state = REWRITER_CLOSING;
        else if (r->response_state != MESSAGE_STATE_WEBSOCKET)
            slice_take(bytes,
                       parse_response(r, is_plain ? *bytes : slice_head(*bytes, SMALL_PIECE_SIZE)));
        else if (!response_body_feed_frames(&r->body, slice_take(bytes, bytes->size),
                                            &r->to_server))
            fail(r, HTTP_STATUS_BAD_GATEWAY, "it sends what is no plain WebSocket frame");
        check_memory(r);
    }
}

/* If the host has sent no response, just close: the server sees the same, and may retry. */
void rewriter_take_end(Rewriter *r, bool has_failed) {
    if (r->state == REWRITER_OPEN && r->response_state == MESSAGE_STATE_BODY && !has_failed)
        parse_response(r, SLICE(""));
    if (r->state == REWRITER_OPEN)
        r->state = r->response_state == MESSAGE_STATE_BODY ? REWRITER_BROKEN : REWRITER_CLOSING;
    check_memory(r);
}
