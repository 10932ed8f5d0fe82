/*
 * JSON-RPC with one process: the ids that it knows, and how far its handshake has got.
 *
 * The process sees only ids from one counter of ours, so nothing that a client chooses can
 * collide there.
 */
#pragma once

#include "pool/session.h"

typedef enum Handshake {
    HANDSHAKE_AWAITED, /* nothing has been written yet */
    HANDSHAKE_OURS,    /* clients' messages wait for its end */
    HANDSHAKE_PASSED,
} Handshake;

/* Whose calls a process has had, in some span of time. */
typedef struct Users {
    char *only; /* NULL for nobody's, or several users' */
    bool several;
} Users;

typedef struct Backend {
    Group *group;
    List node;
    Process *process;

    Handshake handshake;
    Blob *postponed;        /* lines */
    uint64_t handshake_id;  /* if the handshake was ours */
    uint64_t last_restored; /* the ids up to this, from the first below, are of requests of ours */
    uint64_t first_restored;
    Envelope *greeting; /* a shared process's reply to it */
    LogLevel log_level; /* of a shared process: the lowest that anyone has asked for */

    uint64_t last_id;
    Table ids;  /* of Call */
    List calls; /* the same */
    size_t n_calls;
    size_t n_working; /* calls that keep the process from being idle */
    List asks;
    Timer retirement;

    /* Of a shared process: all whom it has served, and those whose calls it may still be running.
     */
    Users served, abandoned;
    usec_t abandoned_until;
} Backend;

int backend_new(Group *g, Backend **backend);

/* After its calls have ended. It stops the process, and leaves the group to its caller. */
void backend_free(Backend *b);

/* With `tell`, the error about a tool call counts as word that the server's state is lost. */
void backend_abort_calls(Backend *b, const Ending *ending, bool tell);

void backend_write(Backend *b, const Rope *message);

/* For messages of our own. They are dropped if the process does not read its input. */
void backend_write_own(Backend *b, const Buffer *message);

/* A request whose reply is of no interest. `value` is the string in its one parameter. */
void backend_request(Backend *b, const char *method, const char *key, const char *value);

/* See process_congestion(). */
size_t backend_congestion(const Backend *b);

/* To be called when it is used, and when what holds it changes. */
void backend_touch(Backend *b);

void backend_on_retired(Timer *timer);
