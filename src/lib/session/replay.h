/*
 * The messages that are kept so that a stream can be resumed. Clients do not acknowledge them, so
 * they are evicted only by age, or when the session's or the program's budget is full.
 *
 * An evicted reply leaves a stub with its request's id, so that the call can at least be answered
 * with an error. Stubs have their own budget, so a flood of notifications cannot evict them.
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
    void (*evicted)(ReplayLog *log); /* `log` lost an event, and may be freed if it is empty */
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
    uint64_t lost; /* the latest position that was dropped without a stub */
};

int replay_budget_init(ReplayBudget *budget, void (*evicted)(ReplayLog *log));
void replay_budget_clear(ReplayBudget *budget);

void replay_init(Replay *replay, ReplayBudget *budget);

void replay_log_init(ReplayLog *log, Replay *replay);
void replay_log_clear(ReplayLog *log);

/* Keeps a message. `session_max` bounds the total size of all logs of the session. */
void replay_log_add(ReplayLog *log, size_t session_max, uint64_t position, uint32_t serial,
                    Slice id, const Rope *message);

/* Turns a reply into a stub. */
void event_drop_text(Event *event);
void event_free(Event *event);
