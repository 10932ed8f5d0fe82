/*
 * Decides when a queued process may start, and which idle one makes room for it.
 *
 * A process holds a slot of its server and one of the pool from its launch until its tree is gone,
 * so the caps hold at every moment. A start waits for as long as room is on its way, and is refused
 * when none is.
 */
#pragma once

#include "pool/process.h"

/* The processes of one server, or of the whole pool. */
typedef struct Slots {
    unsigned max, used;
    unsigned starting, stopping;
    unsigned untried; /* launched, and never seen to work */
    usec_t last_change;

    /* During one pass over the queue. */
    unsigned promised; /* stopping processes whose slot an earlier entry will get */
    unsigned claimed;  /* for a server: slots of the pool that are promised to it */
    bool stuck;        /* an earlier entry has to wait for one of these */
} Slots;

typedef struct Launcher {
    Slots slots;
    List queue;
    List idle; /* the least recently used first */
    Task pass;
    Alarm retry;
} Launcher;

int launcher_init(Launcher *l);

/* Processes beyond a lowered cap stay until they are idle and their room is needed. */
void launcher_set_max(Launcher *l, unsigned max_processes);
void launcher_clear(Launcher *l);

/* Logs a refusal. */
bool launcher_may_find_room(Server *server);

#define LAUNCHER_FULL "All processes for this server are busy (maxProcesses)"

/* A process tells of each change in its life. */
void launcher_enqueue(Process *p);
void launcher_note_launched(Process *p);
void launcher_note_running(Process *p);
void launcher_note_idle(Process *p, bool idle);
void launcher_note_stopping(Process *p);
void launcher_release(Process *p);
