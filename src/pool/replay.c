#include "pool/replay.h"

#include "pool/server.h"
#include "pool/session.h"

#define KEEP_TIME (600 * SECOND)

#define SESSION_STUBS_MAX (512 * KIB)
#define POOL_STUBS_MAX (8 * MIB)

static ReplayBudget *budget_of(const Session *session) {
    return &session->server->pool->replay;
}

/* Puts it on its two shelves, or takes it off. */
static void event_shelve(Event *e, bool on) {
    Session *session = e->stream->session;
    Shelf *own = e->text.data ? &session->replay.events : &session->replay.stubs;
    PoolShelf *all = e->text.data ? &budget_of(session)->events : &budget_of(session)->stubs;
    size_t size = sizeof *e + e->id.size + e->text.size;

    own->size += on ? size : -size;
    all->size += on ? size : -size;
    list_remove(&e->session_node);
    timer_stop(&e->timer);
    if (on) {
        list_append(&own->items, &e->session_node);
        timer_start(&e->timer, &all->items);
    }
}

void event_drop_text(Event *e) {
    event_shelve(e, false);
    free((char *)e->text.data);
    e->text = SLICE_NONE;
    event_shelve(e, true);
}

void event_free(Event *e) {
    event_shelve(e, false);
    list_remove(&e->stream_node);
    free((char *)e->text.data);
    free(e);
}

static void event_evict(Event *e) {
    Stream *stream = e->stream;

    if (e->serial != 0 && e->text.data) {
        event_drop_text(e);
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
    int r = timer_queue_init(&budget->events.items, KEEP_TIME, event_on_old);

    return r < 0 ? r : timer_queue_init(&budget->stubs.items, KEEP_TIME, event_on_old);
}

void replay_budget_clear(ReplayBudget *budget) {
    timer_queue_clear(&budget->events.items);
    timer_queue_clear(&budget->stubs.items);
}

static void trim(Shelf *own, size_t own_max, PoolShelf *all, size_t max) {
    while (own->size > own_max)
        event_evict(LIST_FIRST(&own->items, Event, session_node));
    while (all->size > max)
        event_evict(LIST_FIRST(&all->items.timers, Event, timer.node));
}

static Slice copy_of(const Rope *message) {
    char *text = malloc(message->size), *at = text;

    for (size_t i = 0; text && i < message->n_parts; at += message->parts[i++].size)
        slice_copy_to(at, message->parts[i]);
    return text ? (Slice){text, message->size} : SLICE_NONE;
}

void replay_add(Stream *stream, uint32_t serial, Slice id, const Rope *message) {
    Session *session = stream->session;
    ReplayBudget *budget = budget_of(session);
    size_t max = MIN(session->server->config->replay_size, budget->max);
    Slice text = sizeof(Event) + id.size + message->size <= max ? copy_of(message) : SLICE_NONE;
    Event *e = text.data || serial != 0 ? malloc(sizeof *e + id.size) : NULL;

    if (!e) {
        free((char *)text.data);
        stream->lost = stream->position;
        return;
    }

    *e = (Event){.stream = stream,
                 .position = stream->position,
                 .serial = serial,
                 .text = text,
                 .id = {e->storage, id.size}};
    slice_copy_to(e->storage, id);
    list_init(&e->stream_node);
    list_init(&e->session_node);
    timer_init(&e->timer);
    list_append(&stream->events, &e->stream_node);
    event_shelve(e, true);
    trim(&session->replay.events, max, &budget->events, budget->max);
    trim(&session->replay.stubs, SESSION_STUBS_MAX, &budget->stubs, POOL_STUBS_MAX);
}
