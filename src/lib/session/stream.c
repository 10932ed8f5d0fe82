#include "lib/mcp/revision.h"
#include "lib/session/session-private.h"

static void stream_on_abandoned(void *owner) {
    Stream *s = owner;
    Session *session = s->session;

    s->exchange = NULL;
    stream_hold(s);
    LIST_FOREACH(PendingRequest, p, &session->pending.all, node)
        if (p->stream == s && p->is_held)
            session->set->ops->request_lost(
                p->owner, &(CloseReason){.message = PENDING_CLIENT_LEFT, .has_client_left = true});
    if (s->holds == 1 && s != session->output.main) {
        stream_release(s);
        return;
    }
    s->holds--;
    session_note_hang_up(session, s);
}

static void stream_on_revoked(void *owner) {
    Stream *s = owner;
    Session *session = s->session;

    stream_hold(s);
    LIST_FOREACH(PendingRequest, p, &session->pending.all, node)
        if (p->stream == s && !p->is_initialize)
            session->set->ops->request_lost(
                p->owner, &(CloseReason){.message = "Connection closed: " LINK_REVOKED_CAUSE});
    stream_release(s);
}

static void stream_take_number(Stream *s) {
    s->number = s->session->set->registry->last_stream += 2;
    s->number += s == s->session->output.main ? STREAM_NO_GET : STREAM_NO_CALLS;
}

/* Older clients treat an event with no data as a broken message. */
bool session_takes_priming(const Session *s) {
    return s->info.transport == TRANSPORT_STREAMABLE &&
           strcmp(s->info.version, REVISION_PRIMING) >= 0;
}

void stream_mark(Stream *s, uint64_t position, bool prime) {
    EventCursor cursor = {s->number, position};

    exchange_tell_in_order(s->exchange, LINK_STREAM, prime && session_takes_priming(s->session),
                           (Slice){(char *)&cursor, sizeof cursor});
}

static void stream_begin_events(void *owner) {
    Stream *s = owner;

    if (s->number != 0 || !s->exchange || s->session->info.transport == TRANSPORT_STATELESS)
        return;
    stream_take_number(s);
    stream_mark(s, 0, true);
}

void stream_take_exchange(Stream *s, Exchange *x) {
    static const ExchangeOps ops = {.abandoned = stream_on_abandoned,
                                    .revoked = stream_on_revoked,
                                    .opened = stream_begin_events};

    s->exchange = x;
    exchange_set_owner(x, &ops, s);
    backlog_add(&s->session->output.backlog, x);
}

static Stream *stream_make(Session *session, bool can_stream) {
    Stream *s = malloc(sizeof *s);

    if (!s)
        return NULL;
    *s = (Stream){.session = session, .can_stream = can_stream, .holds = 1};
    list_init(&s->node);
    replay_log_init(&s->log, &session->output.replay);
    list_append(&session->output.streams, &s->node);
    return s;
}

Stream *stream_new(Session *session, Exchange *post) {
    Stream *s = stream_make(session, exchange_head(post)->can_stream);

    if (s)
        stream_take_exchange(s, post);
    return s;
}

Stream *stream_new_main(Session *session) {
    Stream *s = session->output.main = stream_make(session, true);

    if (s)
        stream_take_number(s);
    return s;
}

void stream_free(Stream *s) {
    if (s->exchange)
        exchange_end(s->exchange, LINK_DONE, NULL);
    replay_log_clear(&s->log);
    list_remove(&s->node);
    free(s);
}

static void stream_free_if_unused(Stream *s) {
    if (s->holds == 0 && list_empty(&s->log.events))
        stream_free(s);
}

void stream_on_evicted(ReplayLog *log) {
    stream_free_if_unused(CONTAINER_OF(log, Stream, log));
}

void stream_release(Stream *s) {
    if (--s->holds > 0)
        return;
    if (s->exchange)
        exchange_end(TAKE_PTR(s->exchange), LINK_DONE, NULL);
    stream_free_if_unused(s);
}

void stream_answer(Stream *s, uint32_t serial, Slice id, const Rope *reply) {
    if (s->number != 0)
        replay_log_add(&s->log, s->session->set->settings.replay_size, ++s->position, serial, id,
                       reply);
    if (s->exchange) {
        s->sent = s->position;
        exchange_send(s->exchange, serial, reply);
    }
}

void stream_send(Stream *s, const Rope *message) {
    stream_begin_events(s);
    stream_answer(s, 0, SLICE_NONE, message);
}

void stream_tell(Stream *s, LinkType type, uint32_t serial, Slice payload) {
    if (s && s->exchange)
        exchange_tell(s->exchange, type, serial, payload);
}
