/*
 * Admission: whether the pool or the hub accepts an HTTP request at all. It covers who is calling
 * and the caps on sessions, calls and memory, and finds or begins the session. A refusal is an HTTP
 * status for the whole request. What concerns a single call is left to pool/stages.
 *
 * Each program has a list of steps: the shared ones below, and its own. It embeds the Admission in
 * a larger struct, which holds the state for its own steps and its AdmissionOps.
 */
#pragma once

#include "lib/audit/call-log.h"
#include "lib/mcp/envelope.h"
#include "lib/session/delivery.h"
#include "lib/session/registry.h"

/* refusal.c has the link outcome and the message for each. */
typedef enum Verdict {
    ADMITTED,
    REFUSED_STOPPING,
    REFUSED_UNKNOWN_TARGET,
    REFUSED_MALFORMED,
    REFUSED_NOT_ALLOWED,
    REFUSED_BY_TOKEN,
    REFUSED_NO_SANDBOX,
    REFUSED_RATE_LIMIT,
    REFUSED_MEMORY,
    REFUSED_INVALID_BODY,
    REFUSED_ROOTS,
    REFUSED_MARKER,
    REFUSED_FAILING,
    REFUSED_HEADERS_CHANGED,
    REFUSED_UNKNOWN_SESSION,
    REFUSED_SESSION_EXISTS,
    REFUSED_VERSION,
    REFUSED_DRAINING,
    REFUSED_MISDIRECTED,
    REFUSED_USERS_SESSIONS,
    REFUSED_SESSIONS,
    REFUSED_CREDENTIALS_CHANGED,
    REFUSED_STILL_STARTING,
    REFUSED_RETIRING,
    REFUSED_CALLS,
    REFUSED_UNREAD,
    REFUSED_CONGESTED,
    REFUSED_NO_RESOURCES,
    VERDICT_COUNT,
} Verdict;

/* The server or the hub that a request is for. */
typedef struct AdmissionTarget {
    const SharedSettings *shared;
    bool is_hub, is_stopping;

    LogSource *log; /* NULL if there is no such target; the fields below are then zero */
    SessionSet *sessions;
    char *const *allow;
    bool only_allowed;
    bool takes_sessionless; /* accepts a legacy POST with no session id */
    bool is_by_user;        /* a user's sessions must be on one node */
    unsigned max_sessions, max_sessions_per_user,
        calls_per_minute; /* this and max_sessions_per_user: 0 for no limit */
} AdmissionTarget;

typedef struct Admission Admission;

/*
 * Counts only the kind that the request would begin: with an id, stateless, or broadcast streams.
 */
typedef struct SessionCounts {
    size_t of_target, of_user;
} SessionCounts;

typedef struct AdmissionOps {
    SessionCounts (*count_sessions)(Admission *a);
    /* Ends an idle session with an id (with `is_own`, the caller's). False if there is none. */
    bool (*evict_session)(Admission *a, bool is_own);
    /* Sets `session`, unless it refuses. */
    Verdict (*begin_session)(Admission *a, Transport transport);
    /* Counts a tool call in a refused request, and logs it if the entry has a `cause`. */
    void (*note_refused_call)(Admission *a, CallLogEntry *entry);
    /* Optional: a limit has refused the request. `error` is NULL for the caller's rate limit. */
    void (*note_limit)(Admission *a, const char *error);

    /* These serve what has been admitted: a request, any other message, and a GET. */
    void (*take_request)(Admission *a, Post *post, const Message *request);
    void (*take_message)(Admission *a, const Message *m);
    void (*open_stream)(Admission *a, const EventCursor *last_seen);
} AdmissionOps;

struct Admission {
    const AdmissionOps *ops;
    AdmissionTarget target;
    Exchange *exchange;
    ExchangeHead head;
    const LinkOpen *open;
    Caller caller;
    const Envelope *body; /* of a POST, or NULL */
    size_t n_requests;
    bool only_ends_work; /* the body has nothing but responses and cancellations */

    /* For a program's own steps to set. */
    bool is_broadcast; /* no session is involved, and the body need not be JSON-RPC */
    bool belongs_here; /* it continues something that only this node has */
    const char *cause; /* for REFUSED_FAILING and REFUSED_NO_RESOURCES */
    usec_t wait;       /* for REFUSED_RATE_LIMIT */

    Session *session;
    bool is_new;
};

/* The caller must set `ops`, `target` and `exchange`. `body` is a finished envelope, or NULL. */
Admission admission_of(const ExchangeHead *head, const LinkOpen *open, const Envelope *body);

bool admission_begins_with_initialize(const Admission *a);

/* Returns true for a stateless POST, or an allowed legacy POST that has no session id. */
bool admission_is_sessionless(const Admission *a);

/* A health check or a cached list, which gets no session at all and costs the server nothing. */
bool admission_needs_no_session(const Admission *a);

/* A step admits a request that does not concern it. A list of them ends with NULL. */
typedef Verdict (*AdmissionStep)(Admission *a);

/* The shared steps. They must run in this order. */
Verdict admission_check_caller(Admission *a);
Verdict admission_check_body(Admission *a);
Verdict admission_find_session(Admission *a);
Verdict admission_begin_session(Admission *a);

/* The current load of the session and server that the body's messages would add to. */
typedef struct Workload {
    bool is_retiring;
    bool is_far_behind; /* the client has too much unread output */
    size_t n_calls;
    size_t congestion; /* of the server's input */
} Workload;

/* For a program's last step, which knows the load. */
Verdict admission_check_load(const Admission *a, const Workload *load);

/* Returns true if every step admits the request. Otherwise the refusal has been sent. */
bool admission_run(Admission *a, const AdmissionStep *steps);

/* Ends the exchange and any session that was begun for it, and logs and counts that. */
void admission_refuse(Admission *a, Verdict verdict);

/* Hands an admitted request to its session. */
void admission_serve(Admission *a);
