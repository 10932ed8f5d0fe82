#include "lib/session/replay.h"

#define KEEP_TIME (600 * SECOND)

#define SESSION_STUBS_MAX (512 * KIB)
#define ALL_STUBS_MAX (8 * MIB)

/* Charges the event to its session and to the global budget, or refunds it. */
static void event_count(Event *e, bool counted) {
    Replay *replay = e->log->replay;
    SessionEvents *own = e->text.data ? &replay->events : &replay->stubs;
    AllEvents *all = e->text.data ? &replay->budget->events : &replay->budget->stubs;
    size_t size = sizeof *e + e->id.size + e->text.size;

    own->size += counted ? size : -size;
    all->size += counted ? size : -size;
    list_remove(&e->session_node);
    timer_stop(&e->timer);
    if (counted) {
        list_append(&own->items, &e->session_node);
        timer_start(&e->timer, &all->items);
    }
}

void event_drop_text(Event *e) {
    event_count(e, false);
    free((char *)e->text.data);
    e->text = SLICE_NONE;
    event_count(e, true);
}

void event_free(Event *e) {
    event_count(e, false);
    list_remove(&e->log_node);
    free((char *)e->text.data);
    free(e);
}

static void event_evict(Event *e) {
    ReplayLog *log = e->log;

    if (e->serial != 0 && e->text.data) {
        event_drop_text(e);
        return;
    }
    log->lost = MAX(log->lost, e->position);
    event_free(e);
    log->replay->budget->evicted(log);
}

static void event_on_old(Timer *timer) {
    event_evict(CONTAINER_OF(timer, Event, timer));
}

int replay_budget_init(ReplayBudget *budget, void (*evicted)(ReplayLog *log)) {
    *budget = (ReplayBudget){.evicted = evicted};
    return timer_queue_init(&budget->events.items, KEEP_TIME, event_on_old)
               ?: timer_queue_init(&budget->stubs.items, KEEP_TIME, event_on_old);
}

void replay_budget_clear(ReplayBudget *budget) {
    timer_queue_clear(&budget->events.items);
    timer_queue_clear(&budget->stubs.items);
}

void replay_init(Replay *replay, ReplayBudget *budget) {
    *replay = (Replay){.budget = budget};
    list_init(&replay->events.items);
    list_init(&replay->stubs.items);
}

void replay_log_init(ReplayLog *log, Replay *replay) {
    *log = (ReplayLog){.replay = replay};
    list_init(&log->events);
}

void replay_log_clear(ReplayLog *log) {
    LIST_FOREACH(Event, event, &log->events, log_node)
        event_free(event);
}

static void trim(SessionEvents *own, size_t own_max, AllEvents *all, size_t max) {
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

void replay_log_add(ReplayLog *log, size_t session_max, uint64_t position, uint32_t serial,
                    Slice id, const Rope *message) {
    Replay *replay = log->replay;
    ReplayBudget *budget = replay->budget;
    size_t max = MIN(session_max, budget->max);
    Slice text = sizeof(Event) + id.size + message->size <= max ? copy_of(message) : SLICE_NONE;
    Event *e = text.data || serial != 0 ? malloc(sizeof *e + id.size) : NULL;

    if (!e) {
        free((char *)text.data);
        log->lost = position;
        return;
    }

    *e = (Event){.log = log,
                 .position = position,
                 .serial = serial,
                 .text = text,
                 .id = {e->storage, id.size}};
    slice_copy_to(e->storage, id);
    list_init(&e->log_node);
    list_init(&e->session_node);
    timer_init(&e->timer);
    list_append(&log->events, &e->log_node);
    event_count(e, true);
    trim(&replay->events, max, &budget->events, budget->max);
    trim(&replay->stubs, SESSION_STUBS_MAX, &budget->stubs, ALL_STUBS_MAX);
}
