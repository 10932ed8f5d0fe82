/*
 * Writes an HTTP response, and chooses its form.
 *
 * A single reply that arrives promptly is sent as plain JSON with a Content-Length, and so are the
 * replies to a batch. If any other message comes first, or nothing comes for a while, the response
 * is "opened": as an event stream, or, if the client does not accept one, as JSON that is kept
 * alive with white space.
 */
#pragma once

#include "front/http/request.h"

typedef enum ResponseForm { FORM_UNDECIDED, FORM_SIZED, FORM_OPEN_JSON, FORM_EVENTS } ResponseForm;

/* These fields may be set while the form is undecided. */
typedef struct ResponseHead {
    HttpStatus status; /* used for a single JSON reply */
    bool cors, is_batch;
    const char *allow;     /* the methods, for an Allow header */
    const char *challenge; /* for a WWW-Authenticate header */
    const char *more;      /* other headers, as complete lines */
    unsigned retry_after;
    char session[33]; /* for an Mcp-Session-Id header */
} ResponseHead;

/* Callbacks to the producer of the response's messages. They must not free the request. */
typedef struct ResponseSourceOps {
    /* Writes the id of the latest event, or nothing if the stream cannot be resumed. */
    void (*write_event_id)(void *source, Buffer *out);
    /* The response has become an event stream, because the reply is slow. */
    void (*opened)(void *source);
    /* All output so far has been written to nginx. */
    void (*drained)(void *source);
} ResponseSourceOps;

ResponseHead *http_response_head(HttpRequest *r);
ResponseForm http_response_form(const HttpRequest *r);
bool http_response_is_in_message(const HttpRequest *r);
bool http_response_is_drained(const HttpRequest *r);

/* `type` is NULL if there is no body. */
void http_response_write_whole(HttpRequest *r, HttpStatus status, const char *type, Slice body);

/* The functions after this one require a source. */
void http_response_set_source(HttpRequest *r, const ResponseSourceOps *ops, void *source);

/* Opens the response unless a reply comes within 1 s (with `waits_for_keepalive`, a keepalive
 * interval). */
void http_response_await_reply(HttpRequest *r, bool waits_for_keepalive);

/* Begins an event stream, with an `endpoint` event if `endpoint` is present. */
void http_response_open_events(HttpRequest *r, Slice endpoint);

void http_response_begin_message(HttpRequest *r, size_t size, bool is_reply);
void http_response_write_part(HttpRequest *r, Slice part);
void http_response_end_message(HttpRequest *r);

/* Begins, writes and ends a reply in one call. */
void http_response_write_reply(HttpRequest *r, Slice reply);

/* Opens the response if needed, and sends the client the current event id. */
void http_response_prime(HttpRequest *r, bool is_closing);

/* Abandons a partly written message. Returns true if the response can continue. */
bool http_response_abandon_message(HttpRequest *r);

/* Writes whatever must follow the last message. */
void http_response_complete(HttpRequest *r);
