/*
 * Writes an HTTP response, and chooses its form.
 *
 * A reply that comes alone and soon is plain JSON with a length, and so are the replies to a batch.
 * If anything else comes first, or nothing comes for a while, the response is opened: as an event
 * stream, or for a client that takes none, as JSON that is kept alive with white space.
 */
#pragma once

#include "front/http/request.h"

typedef enum ResponseForm { FORM_UNDECIDED, FORM_SIZED, FORM_OPEN_JSON, FORM_EVENTS } ResponseForm;

/* What may be set while the form is undecided. */
typedef struct ResponseHead {
    HttpStatus status; /* of a reply that comes alone */
    bool cors, is_batch;
    const char *allow;     /* the methods, for an Allow header */
    const char *challenge; /* for a WWW-Authenticate header */
    const char *more;      /* whole lines of other headers */
    unsigned retry_after;
    char session[33]; /* for an Mcp-Session-Id header */
} ResponseHead;

/* Whoever writes the messages. None of these may free the request. */
typedef struct ResponseSourceOps {
    /* Of the latest event. Nothing, unless the stream can be resumed. */
    void (*write_event_id)(void *source, Buffer *out);
    /* The response has turned into events, because it is slow. */
    void (*opened)(void *source);
    /* nginx has taken all that was written. */
    void (*drained)(void *source);
} ResponseSourceOps;

ResponseHead *http_response_head(HttpRequest *r);
ResponseForm http_response_form(const HttpRequest *r);
bool http_response_is_in_message(const HttpRequest *r);
bool http_response_is_drained(const HttpRequest *r);

/* `type` is NULL if there is no body. */
void http_response_write_whole(HttpRequest *r, HttpStatus status, const char *type, Slice body);

/* The rest need a source. */
void http_response_set_source(HttpRequest *r, const ResponseSourceOps *ops, void *source);

/* Opens the response if no reply comes soon, or with `is_patient`, within a keepalive interval. */
void http_response_await_reply(HttpRequest *r, bool is_patient);

/* Begins a stream, with an `endpoint` event if that is not absent. */
void http_response_open_events(HttpRequest *r, Slice endpoint);

void http_response_begin_message(HttpRequest *r, size_t size, bool is_reply);
void http_response_write_part(HttpRequest *r, Slice part);
void http_response_end_message(HttpRequest *r);

/* The three in one. */
void http_response_write_reply(HttpRequest *r, Slice reply);

/* Opens the response if need be, and gives the client the current id. */
void http_response_prime(HttpRequest *r, bool is_closing);

/* Gives up on a message that has begun. Says whether the response can go on. */
bool http_response_abandon_message(HttpRequest *r);

/* Writes what is left after the last message. */
void http_response_complete(HttpRequest *r);
