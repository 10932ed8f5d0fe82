/*
 * The messages that are kept so that a stream can be resumed. Nothing says that a client has got
 * one, so they go only when they are old, or their session or the pool needs the room.
 *
 * A reply that goes leaves its request's id behind for a second term, so that the call can at least
 * be answered with an error.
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
    uint32_t ticket; /* 0 unless it is a reply */
    Slice text;      /* owned; absent in a reply that has gone */
    Slice id;
    char storage[];
} Event;

/* What one session keeps. */
typedef struct Replay {
    List events; /* the next to go first */
    size_t size;
} Replay;

/* What the whole pool keeps. */
typedef struct ReplayBudget {
    TimerQueue events;
    size_t size, max;
} ReplayBudget;

int replay_budget_init(ReplayBudget *budget);

/* Keeps a message, under the stream's current position. The stream must be held. */
void replay_add(Stream *stream, uint32_t ticket, Slice id, const Rope *message);

void event_drop_text(Event *event);
void event_free(Event *event);
