#include "pool/replay.h"

#include "pool/server.h"
#include "pool/session.h"

#define KEEP_TIME (600 * SECOND)

static ReplayBudget *budget_of(const Session *session) {
    return &session->server->pool->replay;
}

static void charge(Session *session, size_t size, bool refund) {
    session->replay.size += refund ? -size : size;
    budget_of(session)->size += refund ? -size : size;
}

static void event_begin_term(Event *e) {
    Session *session = e->stream->session;

    list_append(&session->replay.events, &e->session_node);
    timer_start(&e->timer, &budget_of(session)->events);
}

void event_drop_text(Event *e) {
    charge(e->stream->session, e->text.size, true);
    free((char *)e->text.data);
    e->text = SLICE_NONE;
}

void event_free(Event *e) {
    event_drop_text(e);
    charge(e->stream->session, sizeof *e + e->id.size, true);
    list_remove(&e->stream_node);
    list_remove(&e->session_node);
    timer_stop(&e->timer);
    free(e);
}

static void event_evict(Event *e) {
    Stream *stream = e->stream;

    if (e->ticket != 0 && e->text.data) {
        event_drop_text(e);
        event_begin_term(e);
        return;
    }
    stream->lost = MAX(stream->lost, e->position);
    event_free(e);
    stream_collect(stream);
}

static void event_on_old(Timer *timer) {
    event_evict(CONTAINER_OF(timer, Event, timer));
}

int replay_budget_init(ReplayBudget *budget) {
    return timer_queue_init(&budget->events, KEEP_TIME, event_on_old);
}

static Slice copy_of(const Rope *message) {
    char *text = malloc(message->size), *at = text;

    for (size_t i = 0; text && i < message->n_parts; at += message->parts[i++].size)
        slice_copy_to(at, message->parts[i]);
    return text ? (Slice){text, message->size} : SLICE_NONE;
}

void replay_add(Stream *stream, uint32_t ticket, Slice id, const Rope *message) {
    Session *session = stream->session;
    ReplayBudget *budget = budget_of(session);
    size_t max = MIN(session->server->config->replay_size, budget->max);
    Slice text = sizeof(Event) + id.size + message->size <= max ? copy_of(message) : SLICE_NONE;
    Event *e = text.data || ticket != 0 ? malloc(sizeof *e + id.size) : NULL;

    if (!e) {
        free((char *)text.data);
        stream->lost = stream->position;
        return;
    }

    *e = (Event){.stream = stream,
                 .position = stream->position,
                 .ticket = ticket,
                 .text = text,
                 .id = {e->storage, id.size}};
    slice_copy_to(e->storage, id);
    list_init(&e->stream_node);
    list_init(&e->session_node);
    timer_init(&e->timer);
    list_append(&stream->events, &e->stream_node);
    event_begin_term(e);
    charge(session, sizeof *e + id.size + text.size, false);

    while (session->replay.size > max)
        event_evict(LIST_FIRST(&session->replay.events, Event, session_node));
    while (budget->size > budget->max)
        event_evict(LIST_FIRST(&budget->events.timers, Event, timer.node));
}
