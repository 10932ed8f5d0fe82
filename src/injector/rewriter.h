/*
 * Rewrites HTTP/1.1 between a sandboxed server and one host: puts keys into the requests, and
 * redacts them from the responses. No I/O.
 *
 * Blocks request smuggling: each message is parsed and written anew, and the next request waits for
 * the response, so that the host cannot take a request with a key for the body of another.
 */
#pragma once

#include "injector/http-head.h"
#include "injector/response-body.h"

/* No more input is taken while this much output waits to be sent. */
#define REWRITER_OUTPUT_LIMIT (64 * KIB)

typedef enum MessageState {
    MESSAGE_STATE_NONE, /* responses only: none is expected */
    MESSAGE_STATE_HEAD,
    MESSAGE_STATE_BODY,
    MESSAGE_STATE_DONE, /* requests only: complete, but its response is not */
    MESSAGE_STATE_WEBSOCKET,
} MessageState;

typedef enum RewriterState {
    REWRITER_OPEN,
    REWRITER_CLOSING, /* close once the pending output has been sent to the server */
    REWRITER_BROKEN,  /* failed within a response, which must not look complete */
} RewriterState;

typedef struct Rewriter {
    const Keyring *keyring;
    const char *host; /* its certificate has been verified */
    unsigned port;
    Buffer to_host, to_server;
    Buffer note; /* a log message that continues "HOST:PORT ..."; the owner empties it */
    RewriterState state;

    HttpHead request, response;
    MessageState request_state, response_state;
    ResponseBody body;
    bool wants_websocket;
    bool is_last;         /* the connection ends with this response */
    size_t version_match; /* see watch_body() */
} Rewriter;

void rewriter_init(Rewriter *r, const Keyring *keyring, const char *host, unsigned port);
void rewriter_clear(Rewriter *r);

/* Each consumes as much from the start of `bytes` as it can take now. */
void rewriter_take_request(Rewriter *r, Slice *bytes);
void rewriter_take_response(Rewriter *r, Slice *bytes);

/* Call when the connection to the host has ended, and all of its input has been consumed. */
void rewriter_take_end(Rewriter *r, bool has_failed);
