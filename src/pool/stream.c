#include "pool/stream.h"

#include "pool/server.h"
#include "pool/session.h"
#include "protocol/mcp/jsonrpc.h"

static void stream_on_abandoned(Exchange *x) {
    Stream *s = x->owner;

    s->exchange = NULL;
    session_note_hang_up(s->session, s);
}

static void stream_take_number(Stream *s) {
    s->number = s->session->server->pool->last_stream += 2;
    s->number += s == s->session->main ? STREAM_NO_GET : STREAM_NO_CALLS;
}

void stream_mark(Stream *s, uint64_t position, bool prime) {
    EventPlace place = {s->number, position};

    exchange_tell_in_order(s->exchange, LINK_STREAM, prime && session_takes_priming(s->session),
                           (Slice){(char *)&place, sizeof place});
}

static void stream_begin_events(Stream *s) {
    if (s->number != 0 || !s->exchange || session_is_stateless(s->session))
        return;
    stream_take_number(s);
    stream_mark(s, 0, true);
}

static void stream_on_opened(Exchange *x) {
    stream_begin_events(x->owner);
}

static const ExchangeOps ops = {.abandoned = stream_on_abandoned, .opened = stream_on_opened};

void stream_take_exchange(Stream *s, Exchange *x) {
    s->exchange = x;
    x->owner = s;
    x->ops = &ops;
    exchange_charge_to(x, &s->session->backlog);
}

static Stream *stream_make(Session *session, bool can_stream) {
    Stream *s = malloc(sizeof *s);

    if (!s)
        return NULL;
    *s = (Stream){.session = session, .can_stream = can_stream, .holds = 1};
    list_init(&s->node);
    list_init(&s->events);
    list_append(&session->streams, &s->node);
    return s;
}

Stream *stream_new(Session *session, Exchange *post) {
    Stream *s = stream_make(session, post->can_stream);

    if (s)
        stream_take_exchange(s, post);
    return s;
}

Stream *stream_new_main(Session *session) {
    session->main = stream_make(session, true);
    if (session->main)
        stream_take_number(session->main);
    return session->main;
}

void stream_free(Stream *s) {
    if (s->exchange)
        exchange_end(s->exchange, LINK_DONE, NULL);
    LIST_FOREACH(Event, event, &s->events, stream_node)
        event_free(event);
    list_remove(&s->node);
    free(s);
}

void stream_collect(Stream *s) {
    if (s->holds == 0 && list_empty(&s->events))
        stream_free(s);
}

void stream_release(Stream *s) {
    if (--s->holds > 0)
        return;
    if (s->exchange)
        exchange_end(TAKE_PTR(s->exchange), LINK_DONE, NULL);
    stream_collect(s);
}

void stream_answer(Stream *s, uint32_t serial, Slice id, const Rope *reply) {
    if (s->number != 0) {
        s->position++;
        replay_add(s, serial, id, reply);
    }
    if (s->exchange) {
        s->sent = s->position;
        exchange_send(s->exchange, serial, reply);
    }
}

void stream_answer_with(Stream *s, uint32_t serial, Slice id, int code, const char *text) {
    AUTO_BUFFER Buffer reply = {0};

    if (code == 0)
        jsonrpc_write_result(&reply, id, text);
    else
        jsonrpc_write_error(&reply, id, code, text);

    Rope rope = jsonrpc_reply_or_no_memory(&reply, id);
    stream_answer(s, serial, id, &rope);
}

void stream_send(Stream *s, const Rope *message) {
    stream_begin_events(s);
    stream_answer(s, 0, SLICE_NONE, message);
}

void stream_tell(Stream *s, LinkType type, uint32_t serial, Slice payload) {
    if (s && s->exchange)
        exchange_tell(s->exchange, type, serial, payload);
}

void stream_refuse(Stream *s, const char *cause) {
    if (s->exchange)
        exchange_end(TAKE_PTR(s->exchange), LINK_UNAVAILABLE, cause);
}
