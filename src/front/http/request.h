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

/* Without this, a POST's body is thrown away. It may refuse the request, as too large. */
int http_request_accept_body(HttpRequest *r);

/* NULL unless it is a POST, and once the body has been dropped. */
const Envelope *http_request_body(const HttpRequest *r);
void http_request_drop_body(HttpRequest *r);

/* Stops reading from its connection. What has been read already still arrives. */
void http_request_pause(HttpRequest *r, bool paused);

/* From now on, it counts as accepting nothing but JSON. */
void http_request_accept_only_json(HttpRequest *r);

/* 2026-07-28 has another code for a failure of the relay's own. */
void http_request_set_stateless(HttpRequest *r);
bool http_request_is_stateless(const HttpRequest *r);
int http_request_error_code(const HttpRequest *r);

/* Each of the rest frees the request. */

/* Ends the response where it is. */
void http_request_finish(HttpRequest *r);

/* Makes nginx cut the client off, so that it does not take the response for complete. */
void http_request_cut_off(HttpRequest *r);

/* Answers with a JSON-RPC error. `id` may be absent. */
void http_request_fail(HttpRequest *r, HttpStatus status, Slice id, int code, const char *message);

/* The same, for a fault of the request as a whole. */
void http_request_refuse(HttpRequest *r, HttpStatus status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Answers with a short text, or with no body. */
void http_request_reply(HttpRequest *r, HttpStatus status, const char *text);
void http_request_reply_json(HttpRequest *r, HttpStatus status, Slice json);
