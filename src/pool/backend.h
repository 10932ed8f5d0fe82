/*
 * JSON-RPC with one process: the ids that it knows, and the era that it is spoken to in.
 *
 * The process sees only ids from one counter of ours, so nothing that a client chooses can
 * collide there.
 */
#pragma once

#include "pool/parcel.h"
#include "pool/session.h"
#include "protocol/http/param-headers.h"

typedef enum Stage {
    STAGE_AWAITED,  /* nothing has been written yet */
    STAGE_GREETING, /* this and the next are ours, and clients' messages wait for their end */
    STAGE_LISTING,
    STAGE_PASSED,
} Stage;

typedef struct Handshake {
    Stage stage;
    char *params;                        /* for an "initialize" of ours */
    uint64_t initialize_id, discover_id; /* 0 until it has been sent */
    bool initialize_refused, discover_refused;
    unsigned n_ticks, n_replacements;
    Timer tick;
    Parcel *refusal;  /* of "initialize" */
    Parcel *greeting; /* the reply that has ended it, unless it was the client's own */
    Slice result, capabilities, server_info; /* in that */
    uint64_t first_restored, last_restored;  /* the ids of the requests of ours that followed it */
} Handshake;

/* Whose calls a process has had, in some span of time. */
typedef struct Users {
    char *only; /* NULL for nobody's, or several users' */
    bool several;
} Users;

/* The relay's own subscriptions/listen. */
typedef struct Feed {
    uint64_t id, next_id; /* the next takes over once it is acknowledged */
    bool is_outdated;
    Timer pause;
} Feed;

typedef struct Backend {
    Group *group;
    List node;
    Process *process;
    bool is_modern; /* it is spoken to in 2026-07-28 */

    Handshake handshake;
    List postponed;     /* of Parcel */
    LogLevel log_level; /* of a shared process: the lowest that anyone has asked for */
    Feed feed;
    ParamRules param_rules;
    uint64_t tools_id; /* of the tools/list of ours that is under way */
    unsigned n_tool_pages;
    bool tools_changed; /* since that began */

    uint64_t last_id;
    Table ids;           /* of Call */
    List calls, listens; /* the same */
    size_t n_calls;      /* a pin counts as one, here and in the next */
    size_t n_working;    /* calls that keep the process from being idle */
    List asks, pins;
    size_t n_pins;
    Timer retirement;

    /* Of a shared process: all whom it has served, and those whose calls it may still be running.
     */
    Users served, abandoned;
    usec_t abandoned_until, no_questions_until;
} Backend;

int backend_new(Group *g, const Tenant *tenant, Backend **backend);

/* After its calls have ended. It stops the process, and leaves the group to its caller. */
void backend_free(Backend *b);

/* For a process to which no call has been written. On failure it stays as it was. */
int backend_replace_process(Backend *b);

/* With `tell`, the error about a tool call counts as word that the server's state is lost. */
void backend_abort_calls(Backend *b, const Ending *ending, bool tell);

static inline bool backend_is_ready(const Backend *b) {
    return b->handshake.stage == STAGE_PASSED;
}

/* For messages of our own. They are dropped if the process does not read its input. */
void backend_write_own(Backend *b, const Buffer *message);

/* A request of our own, which gets the next id. `members` are those of its params. */
uint64_t backend_request(Backend *b, const char *method, Slice members);

/* The same with one string in it, and a reply that is of no interest. */
void backend_request_with(Backend *b, const char *method, const char *key, const char *value);

void backend_cancel(Backend *b, uint64_t id, const char *reason);

/* See process_congestion(). */
size_t backend_congestion(const Backend *b);

/* To be called when it is used, and when what holds it changes. */
void backend_touch(Backend *b);

void backend_on_retired(Timer *timer);
