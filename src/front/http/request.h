/* One HTTP request, from its first FastCGI record to its last. */
#pragma once

#include "lib/http/head.h"
#include "lib/mcp/envelope.h"

typedef struct HttpRequest HttpRequest;

typedef enum HttpStatus {
    HTTP_OK = 200,
    HTTP_ACCEPTED = 202,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_TOO_LARGE = 413,
    HTTP_MISDIRECTED = 421,
    HTTP_TOO_MANY = 429,
    HTTP_BAD_GATEWAY = 502,
    HTTP_UNAVAILABLE = 503,
    HTTP_LOOP = 508,
} HttpStatus;

void http_request_set_userdata(HttpRequest *r, void *userdata);
void *http_request_userdata(const HttpRequest *r);

const RequestHead *http_request_head(const HttpRequest *r);
Slice http_request_params(const HttpRequest *r);
bool http_request_has_method(const HttpRequest *r, const char *method);
bool http_request_is_complete(const HttpRequest *r);

/* Unless this is called, a POST's body is discarded. May refuse the request as too large. */
int http_request_accept_body(HttpRequest *r);

/* Returns NULL if the request is not a POST, or its body has been dropped. */
const Envelope *http_request_body(const HttpRequest *r);
void http_request_drop_body(HttpRequest *r);

/* Pauses reading from the connection. Data that has already been read is still delivered. */
void http_request_pause(HttpRequest *r, bool paused);

/* Treats the request from now on as if its Accept header allowed only JSON. */
void http_request_accept_only_json(HttpRequest *r);

/* Marks the request as revision 2026-07-28, which uses another code for the relay's own errors. */
void http_request_set_stateless(HttpRequest *r);
bool http_request_is_stateless(const HttpRequest *r);
int http_request_error_code(const HttpRequest *r);

/* All functions below free the request. */

/* Ends the response after what has been written so far. */
void http_request_finish(HttpRequest *r);

/* Makes nginx abort the client's connection, so that a partial response does not look complete. */
void http_request_cut_off(HttpRequest *r);

/* Answers with a JSON-RPC error. `id` may be absent. */
void http_request_fail(HttpRequest *r, HttpStatus status, Slice id, int code, const char *message);

/* Like http_request_fail(), for an error in the request as a whole, so with no id. */
void http_request_refuse(HttpRequest *r, HttpStatus status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Answers with a short text, or with no body. */
void http_request_reply(HttpRequest *r, HttpStatus status, const char *text);
void http_request_reply_json(HttpRequest *r, HttpStatus status, Slice json);
