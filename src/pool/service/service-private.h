#pragma once

#include "pool/service/pool-session.h"
#include "pool/service/worker.h"

/* The sessions on shared processes that have a backlog. */
typedef struct SlowClients {
    List sessions;
    size_t total;
    Task drop;
    Alarm look_again;
} SlowClients;

struct Services {
    Pool *pool;
    Launcher *launcher;
    SessionRegistry *sessions;
    List all;
    List pool_sessions; /* of all services, by their serial */
    uint64_t last_serial;
    PoolSession *bookmark; /* see services_session_after() */
    SlowClients slow;
};

typedef struct SessionList {
    List all;
    unsigned count;
} SessionList;

struct Service {
    Services *services;
    List node;
    Server server;
    ServerProcesses *processes;
    Upstream *upstream;
    SessionSet *session_set;
    SessionList sessions[2]; /* the second has the stateless ones */
    List placements;
    Table shared_placements;
    TimerQueue retired_workers, suspects;
    size_t unread; /* the backlogs of all its sessions */
    Broadcast *broadcast;
};

struct PoolSession {
    Service *service;
    List node, pool_node;
    uint64_t serial;
    Session *session;
    Client *client;
    Account *account;
    List slow_node;
    bool has_missed_warning; /* that its subscriptions have lapsed */
    bool has_moved;          /* so its calls may be on a process of another placement */
    usec_t behind_since;
    size_t unread; /* what its Service has counted of its backlog */
    size_t behind; /* what SlowClients has counted of its backlog */
};

struct Worker {
    Server *server;
    Process *process;
    Translator *translator;
    const WorkerOps *ops;
    void *owner;
    List node; /* this and the next are for its placement */
    Timer retirement;
    Timer suspicion;
    unsigned n_silent_timeouts; /* since it last wrote anything */
};

/*
 * The sessions that are served by one process: a single one, a user's, or all of a server's.
 *
 * It outlives its processes, and lasts as long as it has a session or a process. It has more than
 * one process only while an old one finishes its calls after a restart.
 */
typedef struct Placement {
    Service *service;
    List node;
    Group *group;
    Scope scope;
    Credentials credentials; /* the same for all of its sessions */
    TableEntry entry;        /* unless it is one session's own */
    Digest key;
    Digest wider_key; /* without the capabilities */
    List workers;
} Placement;

static inline Placement *placement_of(const PoolSession *s) {
    return group_owner(client_group(s->client));
}

/* placement.c */

/* The one that takes new calls, or NULL. */
Worker *placement_worker(const Placement *p);

/*
 * Puts the session where its server's scope and the credentials say. Those are NULL until a request
 * has shown them: where they matter, the session is alone meanwhile.
 */
int placement_join(PoolSession *s, const Credentials *credentials);

/*
 * With no session to go by, the scope "session" acts as "user". An old server takes a client's
 * capabilities once, so there each set of them has a process.
 */
int placement_join_stateless(PoolSession *s, const Credentials *credentials, Slice capabilities);
void placement_leave(PoolSession *s);

/* Makes sure that the session's placement has a worker. See process_new(). */
int placement_start(PoolSession *s);

/* Has its process stop once it has finished its calls. `cause` must be a constant. */
void placement_retire(Placement *p, const char *cause);

/* Tells it that its subscriptions have lapsed, now or when it has a stream. */
void placement_warn_subscriber(PoolSession *s);

void placement_pause(Placement *p, bool paused);
void placement_on_worker_retired(Timer *timer);

/* watchdog.c */

#define WATCHDOG_TIME (2 * SECOND)

void watchdog_note_line(Worker *w);
void watchdog_note_timeout(Worker *w, Service *service);
void watchdog_on_timeout(Timer *timer);

/* slow-client.c */

int slow_clients_init(SlowClients *slow);
void slow_clients_clear(SlowClients *slow);
void slow_client_note_backlog(void *pool_session);

/* pool-session.c */

extern const SessionOps pool_session_ops;

int pool_session_restore(Service *service, Session *session, SessionRecord *record);

/* pool-call.c */

extern const ClientOps pool_client_ops;
