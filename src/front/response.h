/*
 * Writes an HTTP response, and chooses its form.
 *
 * A reply that comes alone and soon is plain JSON with a length, and so are the replies to a batch.
 * If anything else comes first, or nothing comes for a while, the response is opened: as an event
 * stream, or for a client that takes none, as JSON that is kept alive with white space.
 */
#pragma once

#include "base/timer.h"
#include "protocol/http/sse.h"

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
} HttpStatus;

typedef enum ResponseForm { FORM_UNDECIDED, FORM_SIZED, FORM_OPEN_JSON, FORM_EVENTS } ResponseForm;

typedef struct Response {
    ResponseForm form;
    HttpStatus status; /* of a reply that comes alone */
    bool cors, is_batch, in_message, has_messages;
    const char *allow;     /* the methods, for an Allow header */
    const char *challenge; /* for a WWW-Authenticate header */
    unsigned retry_after;
    char session[33]; /* for an Mcp-Session-Id header */
    Buffer held;      /* replies to a batch, a line each, while the form is undecided */
    SseEncoder encoder;
    Timer silence;
} Response;

void response_init(Response *response);
void response_clear(Response *response);

/* `type` is NULL if there is no body. */
void response_write_whole(Request *r, HttpStatus status, const char *type, Slice body);

/* Begins a stream, with an `endpoint` event if that is not absent. */
void response_open_events(Request *r, Slice endpoint);

void response_begin_message(Request *r, size_t size, bool is_reply);
void response_write_part(Request *r, Slice part);
void response_end_message(Request *r);

/* The three in one. */
void response_write_reply(Request *r, Slice reply);

/* Opens the response if need be, and gives the client the current id. */
void response_prime(Request *r);

/* Gives up on a message that has begun. Says whether the response can go on. */
bool response_abandon_message(Request *r);

/* Writes what is left after the last message. */
void response_complete(Request *r);

void response_on_silence(Timer *timer);
void response_release_scratch(void);
