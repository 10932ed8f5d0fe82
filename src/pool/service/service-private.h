/* The structs of Service and its parts, and their internal API. Only this directory includes it. */
#pragma once

#include "lib/base/backoff.h"
#include "lib/contract/connect.h"
#include "lib/era/cached-reply.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/tool-hints.h"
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
    Alarm recheck;
} SlowClients;

#define ALL_PARTS (LIST_BIT(PARTS) - 1)

/* How long a server may take for a list by itself, before a hub's client goes on without it. */
#define MEMBER_LIST_TIME (2400 * MSEC)

typedef struct Prefetch Prefetch;

/* The order in which queued prefetches start. */
typedef enum PrefetchRank {
    RANK_AWAITED,
    RANK_BACKGROUND,
    RANK_HUNG, /* it has run for long, and had to make way for one with another person's keys */
    RANKS,
} PrefetchRank;

/* See prefetch-queue.c. */
typedef struct PrefetchQueue {
    List services[RANKS]; /* of PrefetchSchedule: those that may have queued prefetches */
    Table by_key;
    int n_running, n_young, young_max;
    TimerQueue young, over;
    Task pass;
    Alarm next_pass; /* set while a running prefetch may come to have to make way */
    void (*start)(Prefetch *p);
    void (*stop)(Prefetch *p);
} PrefetchQueue;

/* See list-waiters.c. */
typedef struct ListWaits {
    TimerQueue polls, short_polls;
} ListWaits;

struct Services {
    Pool *pool;
    Launcher *launcher;
    SessionRegistry *sessions;
    ListCache *list_cache;
    PinStore *pins;
    const StageOps *stages;
    PrefetchQueue prefetch_queue;
    ListWaits list_waits;
    List all;
    Table by_name;      /* those that are listed */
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
    bool were_shown; /* the list has been shown, so only tools that were shown can be approved */
} WithheldTools;

typedef enum PrefetchState {
    PREFETCH_QUEUED,
    PREFETCH_RUNNING,
    PREFETCH_OVER, /* it is kept for a moment, so that a crowd does not repeat a failure */
} PrefetchState;

struct Prefetch {
    Service *service;
    List node; /* in one of its PrefetchSchedule's lists */
    TableEntry entry;
    Digest key;
    PrefetchState state;
    PrefetchRank rank;
    usec_t made;
    Timer youth, expiry;
    List waiters, list_waiters;

    /* Whom it fetches for. */
    Credentials credentials;
    char *handshake;
    char *user;       /* the owner of `credentials`, if they are on trial */
    Account *account; /* of the hub's client who has caused it, or NULL */
    ClientProfile profile;
    bool is_stateless;
    bool is_borrowed; /* borrowed for a health check, whose failure is not held against the user */

    Group *group;
    Client *client;
    Worker *worker;
    Task check;
    Alarm deadline;

    Buffer tools;
    char *errors[PARTS]; /* what the server has answered instead of a list */
    char *failure;
    unsigned received; /* the parts that it has answered */
    bool lacks_tools;  /* it offers tools, but has not listed them */
    bool was_missed;   /* a hub's client has gone on without it */
    bool is_young, had_no_room, is_cancelled;
};

static inline bool prefetch_has_own_keys(const Prefetch *p) {
    return p->credentials.env && (p->account || p->user);
}

/* A server's prefetches, and the next attempt. */
typedef struct PrefetchSchedule {
    List queued[RANKS], running, over; /* of Prefetch, the oldest first */
    List queue_nodes[RANKS];
    int n_running;
    Alarm next_try;
    Backoff backoff;
    int n_failures; /* of those that have run, in a row */
} PrefetchSchedule;

/* See live-lists.c. */
typedef struct LivePart {
    SharedResult *result; /* NULL if it has failed, or is too large */
    char *error;
    usec_t asked_at, answered_at; /* the former is 0 unless an answer is due */
    bool was_missed;
} LivePart;

typedef struct LiveLists {
    LivePart parts[PARTS];
    unsigned current; /* the parts that nothing has called into doubt since */
    List waiters;
} LiveLists;

/* Where a reply of the relay's own comes from. Zeroed for the setup server. */
typedef struct ReplySource {
    const SharedResult *init_result, *part;
    bool is_modern, is_shared; /* see CachedLists */
} ReplySource;

/* See health-check.c. */
typedef struct HealthCheck {
    PrefetchWaiter waiter; /* in a list while a check is under way */
    Alarm next, save;
    Task recovered;
    Backoff backoff;
    usec_t began; /* when the latest check began */

    /* A round of checks tries one user's credentials after another, with no pause. */
    Digest first_borrowed;
    unsigned n_keys_refused;

    /* See health-verdict.c. */
    bool is_check_requested;
    Backoff request_backoff;
    usec_t answered; /* when a call that does work was last answered */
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
    TableEntry entry;
    Server server;
    ServerProcesses *processes;
    Upstream *upstream;
    SessionSet *session_set;
    SessionList sessions[2]; /* [false]: sessions with an id; [true]: stateless ones */
    List placements;
    Table shared_placements;
    TimerQueue retired_workers, retired_starts, suspects, silent_workers, changed_lists;
    unsigned n_unresponsive; /* workers that do not answer even a ping */
    HealthCheck health_check;
    HostStore host_store;
    bool is_restoring_status; /* what it notes then is no news */
    WithheldTools withheld;
    PrefetchSchedule prefetches;
    unsigned slow_parts;    /* those for which a client has waited in vain; see member-list.c */
    usec_t next_list_check; /* from then on, a spare lists before its first call; see lazy.c */
    LayerLock layer_lock;
    size_t unread; /* the total backlog of all its sessions */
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
    unsigned cached_lists; /* the lists that it has been served from the cache */
    bool has_had_process;
    bool was_sent_to_portal; /* by an elicitation whose completion has yet to be announced */
    bool has_extra_params;   /* its handshake had params that a later process would not get */
    bool takes_any_profile;  /* see LINK_ANY_PROFILE */
    LazyListen *listen;

    List slow_node;
    bool has_missed_warning; /* it had no stream when its subscriptions lapsed */
    bool has_moved;          /* so its calls may be on a process of another placement */
    usec_t behind_since;
    size_t unread; /* its backlog, as counted in Service.unread */
    size_t behind; /* its backlog, as counted in SlowClients.total */
};

struct Worker {
    Server *server;
    Process *process;
    Translator *translator;
    const WorkerOps *ops;
    void *owner;
    List node; /* this and the next two belong to its placement */
    Timer retirement, last_chance;
    ClientProfile profile;     /* of the client for whom it was started */
    Buffer listed, unapproved; /* see pinning.c */
    LiveLists live;
    bool checks_after_call; /* its lists are compared with the cache only after its first call */
    bool has_pinned_list;   /* its latest list of tools was compared with the pins */

    Timer hang_timer;
    unsigned n_silent_timeouts; /* calls that have timed out since it last wrote anything */
    Timer silence;   /* runs while it has a call, or has written nothing since its last */
    bool has_spoken; /* it has written something since `silence` was started */
    bool was_pinged, is_unresponsive;

    bool wants_hints, has_hints;
    ToolHints hints; /* see worker_want_hints() */

    /* See layer-lock.c. */
    List at_work_node, waiting_node;
    const Call *watched;
    uint64_t watched_tool;
    Timer watch;

    /* Only for a mcp-relay-connect. */
    Digest key_owner;         /* zero if it has no user's credentials, or borrowed ones */
    RemoteFault remote_fault; /* the worst that it has reported */
};

/*
 * The sessions that one process serves: a single session, all of a user's, or all of a server's.
 *
 * A placement outlives its processes, and lasts as long as it has a session or a process. It has
 * more than one process only while an old one finishes its calls after a restart.
 */
typedef struct Placement {
    Service *service;
    List node;
    Group *group;
    Scope scope;
    Credentials credentials; /* the same for all of its sessions */
    TableEntry entry;        /* in `shared_placements`, unless it is for a single session */
    Digest key;
    Digest wider_key;                        /* the key without the client's capabilities */
    bool is_for_files, was_evicted_for_data; /* see layer-sharing.c */
    List workers;
    ToolHints tool_hints;
    Mask *mask; /* see pool_session_mask() */
    uint64_t mask_serial;

    unsigned changed_lists; /* changes that the hub has not been told of yet */
    Timer change_timer;
} Placement;

static inline Placement *placement_of(const PoolSession *s) {
    return group_owner(client_group(s->client));
}

/* Returns the worker that takes new calls, or NULL. */
static inline Worker *placement_worker(const Placement *p) {
    const Translator *t = translator_of_group(p->group);

    return t ? translator_owner(t) : NULL;
}

static inline bool worker_is_ready(const Worker *w) {
    return backend_has_worked(translator_backend(w->translator)) &&
           translator_is_ready(w->translator);
}

/* Returns true if the worker was still starting when its server switched to another package. */
static inline bool worker_is_outdated(const Worker *w) {
    const Package *own = process_package(w->process);

    return own && strcmp(own->id.text, w->server->package.current.id.text) != 0;
}

#define SERVICE_UPDATED "Connection closed: the server has switched to another version"

/* Call with a session's "initialize", whether a process or the list cache answers it. */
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

/* Call when the server has refused a handshake, or its credentials. */
static inline void worker_note_refusal(Worker *w) {
    if (w->ops->refused)
        w->ops->refused(w->owner, w);
}

/* pinning.c */

/* Call with each complete tool list that the relay itself has asked for. */
void pinning_take_list(Worker *w, Slice result);

/* Returns true if the pin store has a baseline to compare the server's tools with. */
bool pinning_has_baseline(const Service *service);
void pinning_clear(Service *service);
/* Writes the withheld tools as a JSON array, or nothing if there are none; restores one item. */
void pinning_write_withheld(const Service *service, Buffer *out);
void pinning_restore_withheld(Service *service, Slice tool);

/* health-verdict.c */

/* Schedules a health check after a failure that may be one client's fault, not the server's. */
void health_request_check(Service *service);
/* Returns true, and schedules a check, if a remote fault may be due to the owner's credentials. */
bool health_blames_credentials(Service *service, const Digest *owner, bool is_at_start);
void health_note_check(Service *service, const PrefetchResult *fetched);
/* Call when a trial has accepted a user's credentials, or refused ones that used to work. */
void health_note_trial(Service *service, const PrefetchResult *fetched);

/* health-check.c */

#define CHECK_FIRST (5 * SECOND)
#define CHECK_MAX (60 * SECOND)

int health_check_init(Service *service);
void health_check_clear(Service *service);

static inline void health_check_now(Service *service) {
    alarm_set(&service->health_check.next, 0);
}

/* Call when the server's health or withheld tools have changed, so that they are stored. */
static inline void status_note_change(Service *service) {
    alarm_set(&service->health_check.save, 0);
}

/* personal.c */

/* `credentials` are those that have been tried. */
void personal_note_prefetch(Service *service, Slice user, const Credentials *credentials,
                            const PrefetchResult *fetched);
/* Call when the server works again, since the outage may have caused its refusals. */
void personal_note_recovery(Service *service);
/*
 * Returns the server's message if it has refused the user's credentials, or NULL. Starts a new
 * trial if the refusal is older than CREDENTIALS_RETRY_TIME.
 */
const char *personal_find_refusal(Service *service, Slice user);

/* lazy-listen.c */

/* Returns true if the listen asks only for list changes, and so needs no process for now. */
bool lazy_listen_is_possible(const Message *listen);

/* Returns false, having ended the call, if out of memory. */
bool lazy_listen_begin(PoolSession *s, Call *call, const Message *listen, Slice capabilities);

/* Call when a process starts: releases each listen that is held in its group. */
void lazy_listen_release_all(Group *g);

/* Call for each notification of the session's call. Returns true for a second acknowledgement. */
bool lazy_listen_drops(PoolSession *s);
void lazy_listen_notify_change(PoolSession *s, ListKind kind);

/* Both do nothing if the session has no lazy listen. */
void lazy_listen_end(PoolSession *s, const CloseReason *reason);
void lazy_listen_forget(PoolSession *s);

/* list-change.c */

void list_change_tell_session(PoolSession *s, unsigned lists);

/* With no `user`, the change concerns everyone. */
void list_change_tell_hub(const Service *service, unsigned lists, Slice user);

/*
 * Call when a new process's lists differ from the cached ones. Notifies the hub, and the sessions
 * with these credentials that got the cached lists and have no other process.
 */
void list_change_notify_start(Worker *w, const Digest *credentials, const Client *except,
                              unsigned lists);

/* Notifies the hub and all sessions that got cached lists, once the cache has been cleared. */
void list_change_notify_restart(Service *service);

#define LIST_CHANGE_DELAY (100 * MSEC)

void list_change_tell_sessions_of(const Worker *w, unsigned lists);

/* Call when a process announces a change. Its own clients know already; the hub is told soon. */
void list_change_note(Placement *p, unsigned lists);
void list_change_on_timer(Timer *timer);

/* lazy.c */

ClientProfile profile_of(const Service *service, bool is_stateless, Slice revision,
                         Slice capabilities);

/* Returns the profile of a client with revision 2025-11-25 and no capabilities. */
ClientProfile profile_default(const Service *service);

/* Call before anything is written to a new process. `is_for_call` if a tool call waits for it. */
void lazy_note_start(Worker *w, ClientProfile profile, const Credentials *credentials,
                     bool is_for_call);

/* Caches a list. `profile` is that of the client that asked for it, or else the worker's. */
void lazy_take_list(Worker *w, ClientProfile profile, const Credentials *credentials,
                    const ListResult *list);

/* Call when a process has ended. A failed start clears the cached lists, which would hide it. */
void lazy_note_end(Worker *w, const Credentials *credentials, const CloseReason *reason);

/* Returns the latest cached tool list for these credentials, for any client profile; or absent. */
Slice lazy_find_tools(Service *service, const Credentials *credentials);

/* Returns NULL on a cache miss, or if the cache must not be used. `is_shared` may be NULL. */
const ListCacheEntry *lazy_find(Service *service, const CacheQuery *query, bool *is_shared);

/* Call when a prefetch has succeeded. Notes whether its profile made any difference. */
void lazy_compare_profiles(Service *service, const Credentials *credentials, ClientProfile profile);

/*
 * Returns the caller's own lists for the default profile, if the query's profile has made no
 * difference for others. So people with their own keys need no start for each kind of client.
 */
const ListCacheEntry *lazy_find_alike(Service *service, const CacheQuery *query);

/* list-waiters.c */

int list_waits_init(ListWaits *waits);
void list_waits_clear(ListWaits *waits);
/* Takes over the exchange. */
void list_waiters_add(ListWaits *waits, List *waiters, Exchange *x, ListKind part, bool is_short);
void list_waiters_wake(List *waiters, unsigned parts);

/* live-lists.c */

/* Returns true if the list differs from one that a hub's client has had to make do with. */
bool live_lists_take(Worker *w, const ListResult *list);
/* Returns true if the part will do as it is. Otherwise the process has been asked, or is starting.
 */
bool live_lists_await(Worker *w, ListKind part, bool has_waited);
void live_lists_clear(LiveLists *live);

/* setup-server.c */

/* Fills `r` with the setup server's lists, in place of cached ones. `r` points into `list`. */
void setup_server_lists(Service *service, const Caller *caller, ListKind kind, CachedLists *r,
                        Buffer *list);

/* Call when the user's credentials have changed. Completes the session's elicitation, if any. */
void setup_server_end(PoolSession *s);

/* lazy-answer.c */

ClientProfile profile_of_handshake(const Service *service, Slice handshake);
ClientProfile pool_session_profile(const PoolSession *s, const Message *request);

/* Returns false if only a process, in the caller's own session, may answer the request. */
bool lazy_may_answer(const Service *service, const Message *request);
/* Returns false if `entry` is NULL, or lacks the part. */
bool lazy_source_of_entry(const ListCacheEntry *entry, ListKind part, bool is_shared,
                          ReplySource *source);
/* For a handshake or a list. Returns the reply's error code, or 0. */
int lazy_write_reply(Buffer *out, Service *service, const CacheQuery *query, const Message *request,
                     const ReplySource *source);

/* prefetch-queue.c */

/* `start` must take the prefetch out of the queue. */
int prefetch_queue_init(PrefetchQueue *q, void (*start)(Prefetch *p), void (*stop)(Prefetch *p));
void prefetch_queue_clear(PrefetchQueue *q);
/* Also moves a queued prefetch ahead of those that nobody waits for. */
void prefetch_queue_add(Prefetch *p, PrefetchRank rank);
void prefetch_queue_wake(PrefetchQueue *q);
void prefetch_queue_note_start(Prefetch *p);
void prefetch_queue_note_end(Prefetch *p);
/* Returns the oldest running prefetch, if the server may have no more. */
Prefetch *prefetch_queue_find_blocker(const Service *service);
/* Returns true if the server's prefetches wait for one another, and keep failing. */
bool prefetch_queue_is_futile(const Service *service);

/* prefetch-run.c */

int prefetches_init(PrefetchQueue *q);
/* With a `profile`, `whose` is a digest of credentials. Otherwise it is a user, or everyone. */
Digest prefetch_key(const Service *service, Slice whose, const ClientProfile *profile);
/* It has the default profile, and is in no queue. Returns NULL if out of memory. */
Prefetch *prefetch_new(Service *service, const Digest *key, const Credentials *credentials);
Prefetch *prefetch_new_for_user(Service *service, Slice user, const Credentials *credentials);
/* Only for one that is not running. */
void prefetch_free(Prefetch *p);
Prefetch *prefetch_find_by_key(const Service *service, const Digest *key);
/* Returns the trial of the user's credentials, or with no `user` the prefetch for everyone. */
Prefetch *prefetch_find(const Service *service, Slice user);
/* Returns an error message if the prefetch has stayed as it was. */
const char *prefetch_start(Prefetch *p);
void prefetch_finish(Prefetch *p, PrefetchResult fetched);
void prefetch_retry_later(PrefetchSchedule *prefetches);
/* Ends a prefetch that has the tools, if it keeps others waiting. */
void prefetch_make_way(Service *service);
/* Ends those that have credentials of the user's own, whether they run or are queued. */
void prefetch_cancel_for(Service *service, Slice user, const char *cause);
void prefetch_pass_on_token(Service *service, const UserCredentials *uc);

/* Ends the prefetches that are under way, and cancels the next attempt. */
void prefetch_stop_all(Service *service, const char *cause);

/* prefetch.c */

int prefetch_schedule_init(PrefetchSchedule *prefetches);

/*
 * Returns the prefetch that answers the query, which may be new, or over. Otherwise sets `why`.
 * `capabilities` are those of a stateless client, or absent.
 */
Prefetch *prefetch_for_hub(Service *service, const CacheQuery *query, Slice capabilities,
                           const char **why);

/* placement.c */

/*
 * Places the session by its server's scope and by `credentials`. Those are NULL until a request has
 * supplied them: if the server depends on them, the session has its own placement meanwhile.
 */
int placement_join(PoolSession *s, const Credentials *credentials);

/*
 * For a stateless request, the scope "session" acts as "user". A legacy server gets a client's
 * capabilities only once, so it needs a process for each set of capabilities.
 */
int placement_join_stateless(PoolSession *s, const Credentials *credentials, Slice capabilities);
void placement_leave(PoolSession *s);
bool placement_has_scope_of_server(const Placement *p);

/* Returns the existing process that a client would share. See prefetch_for_hub() for the rest. */
Worker *placement_find_worker(Service *service, const CacheQuery *query, Slice capabilities);

/* Starts a worker unless the session's placement has one. See process_new() for the errors. */
int placement_start(PoolSession *s);

/* Stops the placement's process once its calls have finished. `cause` must be a string constant. */
void placement_retire(Placement *p, const char *cause);
/* The same, but a process that is still starting gets a moment to serve the calls that wait. */
void placement_retire_gently(Placement *p, const char *cause);
void placement_on_start_too_late(Timer *timer);

/* Warns the client that its subscriptions have lapsed, now or once it has a stream. */
void placement_warn_subscriber(PoolSession *s);

void placement_pause(Placement *p, bool paused);
void placement_on_worker_retired(Timer *timer);
/* Stops one of a placement's processes now. That may free the placement. */
void placement_stop_worker(Worker *w, const CloseReason *reason);

/* layer-sharing.c: moves the calls that wait at stale processes to their user's single process. */
void layer_sharing_leave_stale(Task *task);

/* layer-lock.c */

int layer_lock_init(LayerLock *turns, void (*leave_stale)(Task *task));
void layer_lock_clear(LayerLock *turns);
/* Forgets which tools write files, for a server that may now have other tools. */
void layer_lock_forget_tools(LayerLock *turns);

/* See process_settle_layer(). */
void layer_lock_notice_files(Worker *w, bool may_be_writer);
bool layer_lock_is_free_for(void *worker, const Call *call);
/* Call begin when a call_needs_slot() call is written, and end when any call ends. */
void layer_lock_begin(Worker *w, const Call *call);
void layer_lock_end(Worker *w, const Call *call, Outcome outcome);
/* Wakes the workers that wait for this worker's layer. */
void layer_lock_wake(const Worker *w);
void layer_lock_forget(Worker *w);

/* watchdog.c */

#define WATCHDOG_TIME (2 * SECOND)

#define SILENCE_TIME (25 * SECOND)

void watchdog_note_call(Worker *w);
void watchdog_note_line(Worker *w);
/* Call when an administrator has ended one of the worker's calls. */
void watchdog_note_kill(Worker *w);
/* Returns true if the process has written nothing since its last call. */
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

/* Moves a call that has not been written yet to its session's current process. */
int pool_call_move(Call *call);
