/*
 * HTTP/1.1 between a server in a sandbox and one host, with keys put into the requests and taken
 * out of the responses. Bytes in, bytes out.
 *
 * Nothing is passed on as it came. Each message is parsed and written anew, and the next request
 * waits for the response, so that the host cannot take a request with a key for the body of
 * another.
 */
#pragma once

#include "injector/http-head.h"
#include "injector/response-body.h"

/* Nothing more is taken while so much waits to be sent. */
#define REWRITER_OUTPUT_LIMIT (64 * KIB)

typedef enum MessageState {
    MESSAGE_STATE_NONE, /* of a response: none is due */
    MESSAGE_STATE_HEAD,
    MESSAGE_STATE_BODY,
    MESSAGE_STATE_DONE, /* of a request: its response is not */
    MESSAGE_STATE_WEBSOCKET,
} MessageState;

typedef enum RewriterState {
    REWRITER_OPEN,
    REWRITER_CLOSING, /* once the server has been sent what waits */
    REWRITER_BROKEN,  /* within a response, which must not look complete */
} RewriterState;

typedef struct Rewriter {
    const Keyring *keyring;
    const char *host; /* whose certificate has been verified */
    unsigned port;
    Buffer to_host, to_server;
    Buffer note; /* continues "HOST:PORT ..." in the log, and the owner empties it */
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

/* Each takes from the front what it can at present. */
void rewriter_take_request(Rewriter *r, Slice *bytes);
void rewriter_take_response(Rewriter *r, Slice *bytes);

/* The connection to the host is over, and all that has come has been taken. */
void rewriter_take_end(Rewriter *r, bool has_failed);
