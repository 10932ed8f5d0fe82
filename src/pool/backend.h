/*
 * JSON-RPC with one process: the ids that it knows, and where each of its messages goes.
 *
 * The process sees only ids from one counter of ours, so nothing that a client chooses can
 * collide there.
 */
#pragma once

#include "pool/session.h"

typedef enum Handshake {
    HANDSHAKE_AWAITED, /* nothing has been written yet */
    HANDSHAKE_OURS,    /* the client made none, and its messages wait for the end of ours */
    HANDSHAKE_PASSED,
} Handshake;

struct Backend {
    Session *session;
    Process *process;
    Handshake handshake;
    Blob *postponed; /* lines */

    uint64_t last_id;
    Table calls;
    List tasks; /* answered calls whose progress token lives on */
    size_t n_tasks;
    List asks;
    size_t n_asks;

    size_t n_working; /* calls that keep the process from being idle */
    char **subscriptions;
};

int backend_new(Session *session, Backend **backend);

/* After the session's calls have ended. */
void backend_free(Backend **backend);

/* Makes a handshake for the client, unless this, its first request, is one. */
int backend_prepare(Backend *b, Method method);
void backend_finish_handshake(Backend *b);

void backend_write(Backend *b, const Rope *message);

/* For messages of our own. They are dropped if the process does not read its input. */
void backend_write_own(Backend *b, const Buffer *message);

/* See process_congestion(). */
size_t backend_congestion(const Backend *b);

/* To be called when it is used, and when what holds it changes. */
void backend_touch(Backend *b);
void backend_set_subscribed(Backend *b, Slice uri, bool subscribed);
