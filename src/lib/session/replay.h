/*
 * The messages that are kept so that a stream can be resumed. Nothing says that a client has got
 * one, so they go only when they are old, or their session or the program needs the room.
 *
 * A reply that goes leaves a stub with its request's id, so that the call can at least be answered
 * with an error. Stubs have room of their own, from which no flood of notifications can push them.
 */
#pragma once

#include "lib/base/rope.h"
#include "lib/base/timer.h"

typedef struct ReplayLog ReplayLog;

typedef struct Event {
    ReplayLog *log;
    List log_node, session_node;
    Timer timer;
    uint64_t position;
    uint32_t serial; /* 0 unless it is a reply */
    Slice text;      /* owned; absent in a stub */
    Slice id;
    char storage[];
} Event;

/* Events, or stubs, the oldest first. */
typedef struct SessionEvents {
    List items;
    size_t size;
} SessionEvents;

typedef struct AllEvents {
    TimerQueue items;
    size_t size;
} AllEvents;

/* What all sessions keep together. */
typedef struct ReplayBudget {
    AllEvents events, stubs;
    size_t max;
    void (*evicted)(ReplayLog *log); /* it has lost an event, and may be freed if it is empty */
} ReplayBudget;

/* What one session keeps. */
typedef struct Replay {
    ReplayBudget *budget;
    SessionEvents events, stubs;
} Replay;

/* What one stream keeps. */
struct ReplayLog {
    Replay *replay;
    List events;   /* in the order of their positions */
    uint64_t lost; /* the latest position of which no trace is kept */
};

int replay_budget_init(ReplayBudget *budget, void (*evicted)(ReplayLog *log));
void replay_budget_clear(ReplayBudget *budget);

void replay_init(Replay *replay, ReplayBudget *budget);

void replay_log_init(ReplayLog *log, Replay *replay);
void replay_log_clear(ReplayLog *log);

/* Keeps a message. `session_max` bounds all the logs of this one's session. */
void replay_log_add(ReplayLog *log, size_t session_max, uint64_t position, uint32_t serial,
                    Slice id, const Rope *message);

/* Turns a reply into a stub. */
void event_drop_text(Event *event);
void event_free(Event *event);
