/* One HTTP request, from its first FastCGI record to its last. */
#pragma once

#include "protocol/http/head.h"
#include "protocol/mcp/envelope.h"

typedef struct Request Request;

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

void request_set_userdata(Request *r, void *userdata);
void *request_userdata(const Request *r);

const Head *request_head(const Request *r);
Slice request_params(const Request *r);
bool request_has_method(const Request *r, const char *method);
bool request_is_complete(const Request *r);

/* Without this, a POST's body is thrown away. It may refuse the request, as too large. */
int request_accept_body(Request *r);

/* NULL unless it is a POST, and once the body has been dropped. */
const Envelope *request_body(const Request *r);
void request_drop_body(Request *r);

/* Stops reading from its connection. What has been read already still arrives. */
void request_pause(Request *r, bool paused);

/* From now on, it counts as accepting nothing but JSON. */
void request_accept_only_json(Request *r);

/* 2026-07-28 has another code for a failure of the relay's own. */
void request_set_stateless(Request *r);
bool request_is_stateless(const Request *r);
int request_error_code(const Request *r);

/* Each of the rest frees the request. */

/* Ends the response where it is. */
void request_finish(Request *r);

/* Makes nginx cut the client off, so that it does not take the response for complete. */
void request_cut_off(Request *r);

/* Answers with a JSON-RPC error. `id` may be absent. */
void request_fail(Request *r, HttpStatus status, Slice id, int code, const char *message);

/* The same, for a fault of the request as a whole. */
void request_refuse(Request *r, HttpStatus status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Answers with a short text, or with no body. */
void request_reply(Request *r, HttpStatus status, const char *text);
void request_reply_json(Request *r, HttpStatus status, Slice json);
