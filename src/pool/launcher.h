/*
 * Decides when a queued process may start, and which idle one makes room for it.
 *
 * A process holds a slot of its server and one of the pool from its launch until its tree is gone,
 * so the caps hold at every moment. A start waits for as long as room is on its way, and is refused
 * when none is. Spares get only what room and what slots for starts nobody else wants.
 */
#pragma once

#include "pool/process.h"

/* The processes of one server, of one user, or of the whole pool. */
typedef struct Slots {
    int max;
    Load load;
    usec_t last_change;

    /* During one pass over the queue. */
    int promised; /* stopping processes whose slot an earlier entry will get */
    int claimed;  /* for a server or a user: slots that are promised to it */
    bool stuck;   /* an earlier entry has to wait for one of these */
} Slots;

typedef struct Launcher {
    Slots slots;
    List queue;
    int max_starts;
    List idle; /* the least recently used first */
    Task pass;
    Alarm retry;
} Launcher;

int launcher_init(Launcher *l);

/* Processes beyond a lowered cap stay until they are idle and their room is needed. */
void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts);
void launcher_clear(Launcher *l);

/* Has it look at its queue and at the spares again. */
void launcher_schedule(Launcher *l);

/*
 * Fails, and logs that, if every process that could make room is at work: with -EUSERS at the
 * user's own cap, and otherwise with -EBUSY. `account` may be NULL.
 */
int launcher_look_for_room(Server *server, Account *account);
bool launcher_user_is_full(const Server *server, const Account *account);

/* Why a start has failed, in words for a client. */
const char *launcher_explain(int error);

/* A process tells of each change in its life. */
void launcher_enqueue(Process *p);
void launcher_note_change(Process *p);
void launcher_note_idle(Process *p, bool idle);
void launcher_release(Process *p);
