/*
 * When a request is turned away. The rules go by facts alone: admission.c gathers those, for every
 * kind of request, and refusal.c words the verdict.
 */
#pragma once

#include "lib/auth/user.h"
#include "lib/mcp/envelope.h"
#include "pool/core/server.h"

typedef enum Verdict {
    ADMITTED,
    REFUSED_STOPPING,
    REFUSED_UNKNOWN_SERVER,
    REFUSED_MALFORMED,
    REFUSED_NOT_ALLOWED,
    REFUSED_NO_SANDBOX,
    REFUSED_TOO_FAST,
    REFUSED_MEMORY,
    REFUSED_INVALID_BODY,
    REFUSED_ROOTS,
    REFUSED_FAILING, /* the server's starts */
    REFUSED_HEADERS_CHANGED,
    REFUSED_UNKNOWN_SESSION,
    REFUSED_SESSION_EXISTS,
    REFUSED_VERSION,
    REFUSED_DRAINING,
    REFUSED_MISDIRECTED,
    REFUSED_RESTARTING,
    REFUSED_USERS_SESSIONS,
    REFUSED_SESSIONS,
    REFUSED_CREDENTIALS_CHANGED,
    REFUSED_STILL_STARTING,
    REFUSED_RETIRING,
    REFUSED_CALLS,
    REFUSED_UNREAD,
    REFUSED_CONGESTED,
    REFUSED_ERRNO,
    VERDICT_COUNT,
} Verdict;

/* What a request brings. */
typedef struct Arrival {
    ExchangeHead head;
    Caller caller;
    const Envelope *body; /* of a POST, or NULL */
    size_t n_requests;
    bool only_ends_work;   /* it holds nothing but answers and cancellations */
    bool is_broadcast;     /* no session is concerned, and the body need not be JSON-RPC */
    bool belongs_here;     /* it goes on with something that only this node has */
    bool outlasts_restart; /* a pool that is about to restart takes it all the same */
} Arrival;

/* Sets `n_requests` and `only_ends_work` from the body. */
void arrival_count_messages(Arrival *a);

/* For every request, first. `server` is NULL if there is none of that name. */
Verdict admission_of_caller(const Pool *pool, const Server *server, const Arrival *a);

/* For one with a body. */
Verdict admission_of_body(const Server *server, const Arrival *a, size_t memory_in_use);

/* Those of the kind that would begin: with an id, stateless, or streams under broadcast. */
typedef struct SessionCounts {
    size_t of_server, of_user;
} SessionCounts;

/* For one that would begin a session. */
Verdict admission_of_session(const Server *server, const Arrival *a, SessionCounts counts);

/* What a body's messages would be added to. */
typedef struct Workload {
    bool is_retiring;
    bool is_far_behind; /* the client, in reading */
    size_t n_calls;
    size_t congestion; /* of the server's input */
} Workload;

/* For one with a body, last. */
Verdict admission_of_messages(const Pool *pool, const Arrival *a, const Workload *load);
