#pragma once

#include "lib/base/backoff.h"
#include "lib/contract/connect.h"
#include "lib/era/cached-reply.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "pool/service/host-store.h"
#include "pool/service/lazy.h"
#include "pool/service/pinning.h"
#include "pool/service/pool-session.h"
#include "pool/service/prefetch.h"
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
    ListCache *list_cache;
    PinStore *pins;
    const StageOps *stages;
    int n_prefetches;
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

/* The tools that are withheld under `pin`, the oldest first. */
typedef struct WithheldTools {
    List all;
    size_t count, size;
    bool were_shown; /* since the last of them was approved */
} WithheldTools;

typedef struct Prefetch Prefetch;

/* When its lists are learned with no client. */
typedef struct PrefetchSchedule {
    List running; /* that are under way */
    Alarm next_try;
    Backoff backoff;
} PrefetchSchedule;

/* See health-check.c. */
typedef struct HealthCheck {
    PrefetchWaiter waiter; /* in a list while a check is under way */
    Alarm next, save;
    Task recovered;
    Backoff backoff;
    usec_t began; /* the latest check */

    /* A round of checks takes one person's credentials after another, with no pause. */
    Digest first_borrowed;
    unsigned n_keys_refused;

    /* See health-verdict.c. */
    bool is_check_requested;
    Backoff request_backoff;
    usec_t answered; /* the latest call that does work */
} HealthCheck;

/* See layer-lock.c. */
typedef struct LayerLock {
    List at_work, waiting; /* of Worker */
    TimerQueue watches;
    Task leave_stale;
    struct KnownTool *tools;
    size_t n_tools;
} LayerLock;

typedef struct LazyListen LazyListen;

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
    TimerQueue retired_workers, suspects, silent_workers, changed_lists;
    unsigned n_unresponsive; /* of its workers */
    HealthCheck health_check;
    HostStore host_store;
    WithheldTools withheld;
    PrefetchSchedule prefetches;
    LayerLock layer_lock;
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
    ClientProfile profile;
    unsigned cached_lists; /* that it has been given with no process */
    bool has_had_process;
    bool was_sent_to_portal; /* by an elicitation, of whose end it has yet to hear */
    bool has_extra_params;   /* in its handshake than a later process would be told */
    LazyListen *listen;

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
    ClientProfile profile;     /* of the client for whom it was started */
    Buffer listed, unapproved; /* see pinning.c */
    bool has_pinned_list;      /* its latest list of tools was compared with the pins */

    Timer suspicion;
    unsigned n_silent_timeouts; /* since it last wrote anything */
    Timer silence;   /* runs while it has a call, or has written nothing since its last */
    bool has_spoken; /* since that timer was started */
    bool was_pinged, is_unresponsive;

    /* See layer-lock.c. */
    List at_work_node, waiting_node;
    const Call *watched;
    uint64_t watched_tool;
    Timer watch;

    /* For a connect. */
    Digest key_owner;         /* zero if it has nobody's credentials, or borrowed ones */
    RemoteFault remote_fault; /* the worst that it has told of */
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
    Digest wider_key;                 /* without the capabilities */
    bool is_for_files, has_given_way; /* see layer-sharing.c */
    List workers;

    unsigned changed_lists; /* of which the hub has yet to hear */
    Timer change_timer;
} Placement;

static inline Placement *placement_of(const PoolSession *s) {
    return group_owner(client_group(s->client));
}

/* The one that takes new calls, or NULL. */
static inline Worker *placement_worker(const Placement *p) {
    const Translator *t = translator_of_group(p->group);

    return t ? translator_owner(t) : NULL;
}

static inline bool worker_is_ready(const Worker *w) {
    return backend_has_worked(translator_backend(w->translator)) &&
           translator_is_ready(w->translator);
}

/* Whether it was still starting when its server switched to another package. */
static inline bool worker_is_outdated(const Worker *w) {
    const Package *own = process_package(w->process);

    return own && strcmp(own->id.text, w->server->package.current.id.text) != 0;
}

#define SERVICE_UPDATED "Connection closed: the server has switched to another version"

/* To be called with a session's "initialize", whoever answers it. */
static inline void pool_session_note_initialize(PoolSession *s, const Message *request) {
    Slice info = jtext_find(message_get(request, FIELD_PARAMS), "clientInfo");
    char storage[256];

    s->has_extra_params = !request_has_only_standard_params(request);
    session_note_client(s->session,
                        jtext_string_content(jtext_find(info, "name"), storage, sizeof storage),
                        client_keep_handshake(s->client, request));
}

static inline Service *service_of_worker(const Worker *w) {
    return CONTAINER_OF(w->server, Service, server);
}

/* For a server that has turned down a handshake, or its credentials. */
static inline void worker_note_refusal(Worker *w) {
    if (w->ops->refused)
        w->ops->refused(w->owner, w);
}

/* pinning.c */

/* To be called with each whole list of tools that the relay has asked for. */
void pinning_take_list(Worker *w, Slice result);

/* Whether there is anything to compare its tools with. */
bool pinning_has_begun(const Service *service);
void pinning_clear(Service *service);
/* As a JSON array, or nothing if there is none; and one of its items back. */
void pinning_write_withheld(const Service *service, Buffer *out);
void pinning_restore_withheld(Service *service, Slice tool);

/* health-verdict.c */

/* For a failure that may be one client's doing: a check shows whether it is the server's. */
void health_request_check(Service *service);
/* For a remote server's fault in a request with that person's own credentials. */
bool health_blames_credentials(Service *service, const Digest *owner, bool is_at_start);
void health_note_check(Service *service, const PrefetchResult *fetched);
/* To be called when a person's credentials have been taken, or have ceased to be. */
void health_note_trial(Service *service, const PrefetchResult *fetched);

/* health-check.c */

#define CHECK_FIRST (5 * SECOND)
#define CHECK_MAX (60 * SECOND)

int health_check_init(Service *service);
void health_check_clear(Service *service);

static inline void health_check_now(Service *service) {
    alarm_set(&service->health_check.next, 0);
}

/* To be called when its health or its withheld tools have changed. */
static inline void status_note_change(Service *service) {
    alarm_set(&service->health_check.save, 0);
}

/* personal.c */

/* `credentials` are those that have been tried. */
void personal_note_prefetch(Service *service, Slice user, const Credentials *credentials,
                            const PrefetchResult *fetched);
/* To be called when the server works again, since its refusals may have been the outage's. */
void personal_note_recovery(Service *service);
/* What the server has said to that user's credentials if it has refused them, or NULL. They are
 * tried again now and then. */
const char *personal_find_refusal(Service *service, Slice user);

/* lazy-listen.c */

/* Says whether the listen can do without a process for now. */
bool lazy_listen_is_possible(const Message *listen);

/* False if it has ended the call, for lack of memory. */
bool lazy_listen_begin(PoolSession *s, Call *call, const Message *listen, Slice capabilities);

/* For a process that starts: releases each listen that is held in its group. */
void lazy_listen_release_all(Group *g);

/* For each notification of its call. Says whether it is a second acknowledgement. */
bool lazy_listen_drops(PoolSession *s);
void lazy_listen_tell_of_change(PoolSession *s, ListKind kind);

/* These do nothing for a session with no such listen. */
void lazy_listen_end(PoolSession *s, const CloseReason *reason);
void lazy_listen_forget(PoolSession *s);

/* list-change.c */

void list_change_tell_session(PoolSession *s, unsigned lists);

/* With no `user`, it concerns everyone. */
void list_change_tell_hub(const Service *service, unsigned lists, Slice user);

/* For a process whose list is not the remembered one: to all who have that, and no other process.
 */
void list_change_tell_of_start(Worker *w, const Digest *credentials, const Client *except,
                               unsigned lists);

/* To all who have lists from what is remembered, which is forgotten now. */
void list_change_tell_of_restart(Service *service);

#define LIST_CHANGE_DELAY (100 * MSEC)

/* For a change that a process has announced: its own clients know, and the hub hears soon. */
void list_change_note(Placement *p, unsigned lists);
void list_change_on_timer(Timer *timer);

/* lazy.c */

ClientProfile profile_of(const Service *service, bool is_stateless, Slice revision,
                         Slice capabilities);

/* For a client that has begun with 2025-11-25 and no capabilities. */
ClientProfile profile_of_nobody(const Service *service);

/* To be called before a process has been written to. */
void lazy_note_start(Worker *w, ClientProfile profile, const Credentials *credentials);

/* `profile` is that of the client who has asked, or the worker's. */
void lazy_take_list(Worker *w, ClientProfile profile, const Credentials *credentials,
                    const ListResult *list);

/* For a process that has ended. If that was a failed start, the server is not passed off as well.
 */
void lazy_note_end(Worker *w, const Credentials *credentials, const CloseReason *reason);

/* The latest list of tools for these credentials, whoever it was for; or absent. */
Slice lazy_find_tools(Service *service, const Credentials *credentials);

/* NULL if nothing is known, or if what is must not be used. `is_shared` may be NULL. */
const ListCacheEntry *lazy_find(Service *service, const CacheQuery *query, bool *is_shared);

/* setup-server.c */

/* What the setup server has in the place of a cached list. `list` gets what `r` points to. */
void setup_server_lists(Service *service, const Caller *caller, ListKind kind, CachedLists *r,
                        Buffer *list);

/* To be called when the session's user has given them. */
void setup_server_end(PoolSession *s);

/* lazy-answer.c */

ClientProfile pool_session_profile(const PoolSession *s, const Message *request);

/* prefetch.c */

int prefetch_schedule_init(PrefetchSchedule *prefetches);

/* Ends a try that is under way. */
void prefetch_stop_all(Service *service, const char *cause);

/* placement.c */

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
bool placement_has_scope_of_server(const Placement *p);

/* Makes sure that the session's placement has a worker. See process_new(). */
int placement_start(PoolSession *s);

/* Has its process stop once it has finished its calls. `cause` must be a constant. */
void placement_retire(Placement *p, const char *cause);

/* Tells it that its subscriptions have lapsed, now or when it has a stream. */
void placement_warn_subscriber(PoolSession *s);

void placement_pause(Placement *p, bool paused);
void placement_on_worker_retired(Timer *timer);
/* Stops one of its processes now. That may free the placement. */
void placement_stop_worker(Worker *w, const CloseReason *reason);

/* layer-sharing.c: moves the calls that wait at stale processes to their users' own. */
void layer_sharing_leave_stale(Task *task);

/* layer-lock.c */

int layer_lock_init(LayerLock *turns, void (*leave_stale)(Task *task));
void layer_lock_clear(LayerLock *turns);
/* For a server that may now have other tools. */
void layer_lock_forget_tools(LayerLock *turns);

/* See process_settle_layer(). */
void layer_lock_notice_files(Worker *w, bool may_be_writer);
bool layer_lock_is_free_for(void *worker, const Call *call);
/* To be called when a call that takes a turn is written, and when any call ends. */
void layer_lock_begin(Worker *w, const Call *call);
void layer_lock_end(Worker *w, const Call *call, Outcome outcome);
/* Has those who wait for its layer look again. */
void layer_lock_offer(const Worker *w);
void layer_lock_forget(Worker *w);

/* watchdog.c */

#define WATCHDOG_TIME (2 * SECOND)

#define SILENCE_TIME (25 * SECOND)

void watchdog_note_call(Worker *w);
void watchdog_note_line(Worker *w);
/* For a call that an administrator has ended. */
void watchdog_note_kill(Worker *w);
/* Whether it has written nothing since its last call. */
bool watchdog_is_waiting(const Worker *w);
void watchdog_forget(Worker *w);
void watchdog_on_silence(Timer *timer);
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

/* For a call that has yet to be written: it goes to its session's present process. */
int pool_call_move(Call *call);
