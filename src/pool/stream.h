/*
 * A run of messages to a client: the response to a POST with calls in it, or what a session's GET
 * carries. It outlives the exchange that carries it, so that another can go on where that one
 * broke.
 *
 * A POST's stream gets a number, and keeps its messages, only once it turns into events. So a call
 * that is answered as plain JSON costs nothing here.
 */
#pragma once

#include "pool/exchange.h"
#include "protocol/http/event-id.h"

typedef struct Session Session;

typedef struct Stream {
    Session *session;
    List node;
    Exchange *exchange; /* NULL while the client is away */
    bool can_stream;
    unsigned holds; /* by its calls; the main stream is held for good */

    uint64_t number;   /* 0 until it can be resumed */
    uint64_t position; /* of the latest message */
    uint64_t sent;     /* the latest that was given to an exchange */
    uint64_t lost;     /* the latest of which no trace is kept */
    uint64_t failed; /* the loss up to here has been made an error of each call that it concerned */
    List events;
} Stream;

/* These are held once, and NULL without memory. */
Stream *stream_new(Session *session, Exchange *post);
Stream *stream_new_main(Session *session);

static inline void stream_hold(Stream *s) {
    s->holds++;
}

/* The last release ends its exchange. */
void stream_release(Stream *s);

/* Frees it if it has ended and keeps nothing. */
void stream_collect(Stream *s);

/* For a session that ends. */
void stream_free(Stream *s);

/* Whether a message that is no reply would reach the client, now or when it is back. */
static inline bool stream_takes_news(const Stream *s) {
    return s && s->can_stream && (s->exchange || s->number != 0);
}

/* Whether it would do so now. */
static inline bool stream_is_live(const Stream *s) {
    return s && s->can_stream && s->exchange;
}

void stream_send(Stream *s, const Rope *message);
void stream_answer(Stream *s, uint32_t serial, Slice id, const Rope *reply);

/* The relay's own answer to a request. `text` is the result if `code` is 0, else the message. */
void stream_answer_with(Stream *s, uint32_t serial, Slice id, int code, const char *text);

/* Tells the front, if the client is there. */
void stream_tell(Stream *s, LinkType type, uint32_t serial, Slice payload);

/* Ends its exchange with a refusal of all its calls, which the front words. */
void stream_refuse(Stream *s, const char *cause);

/* For the resumption. */
void stream_take_exchange(Stream *s, Exchange *x);
void stream_mark(Stream *s, uint64_t position, bool prime);
