/*
 * The messages that are kept so that a stream can be resumed. Nothing says that a client has got
 * one, so they go only when they are old, or their session or the pool needs the room.
 *
 * A reply that goes leaves a stub with its request's id, so that the call can at least be answered
 * with an error. Stubs have room of their own, from which no flood of news can push them.
 */
#pragma once

#include "base/rope.h"
#include "base/timer.h"

typedef struct Stream Stream;

typedef struct Event {
    Stream *stream;
    List stream_node, session_node;
    Timer timer;
    uint64_t position;
    uint32_t serial; /* 0 unless it is a reply */
    Slice text;      /* owned; absent in a reply that has gone */
    Slice id;
    char storage[];
} Event;

/* Events, or stubs, the oldest first. */
typedef struct Shelf {
    List items;
    size_t size;
} Shelf;

/* What one session keeps. */
typedef struct Replay {
    Shelf events, stubs;
} Replay;

typedef struct PoolShelf {
    TimerQueue items;
    size_t size;
} PoolShelf;

/* What the whole pool keeps. */
typedef struct ReplayBudget {
    PoolShelf events, stubs;
    size_t max;
} ReplayBudget;

void replay_budget_clear(ReplayBudget *budget);
int replay_budget_init(ReplayBudget *budget);

/* Keeps a message, under the stream's current position. The stream must be held. */
void replay_add(Stream *stream, uint32_t serial, Slice id, const Rope *message);

/* Turns a reply into a stub. */
void event_drop_text(Event *event);
void event_free(Event *event);
