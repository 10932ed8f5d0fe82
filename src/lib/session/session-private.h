/* The structs and functions that the files of this directory share. */
#pragma once

#include "lib/base/backoff.h"
#include "lib/base/table.h"
#include "lib/link/front-link.h"
#include "lib/session/delivery.h"
#include "lib/session/file-store.h"
#include "lib/session/registry.h"
#include "lib/session/replay.h"

/* Keeps a record of each session that can be revived. */
typedef struct SessionSaver {
    const char *dir;  /* NULL if nothing is to be stored */
    FileStore *store; /* NULL also while the directory cannot be used */
    int error;        /* why records are not being written, or 0 */
    bool has_loaded;
    const SessionLoader *loader;
    void *loader_data;
    List changed; /* sessions whose record is out of date */
    Task write;
    Alarm check; /* polls the store for write errors */

    /* From a failed write until all records have been written anew. */
    Backoff backoff;
    usec_t retry_at;
    bool has_failed; /* since the last try began */
} SessionSaver;

typedef struct SavedState {
    List node;
    usec_t when;
    bool exists, urgent;
} SavedState;

struct SessionRegistry {
    const SharedSettings *shared;
    Backlog *leftovers;
    bool stopping;
    List sessions; /* that have an id */
    Table by_id;
    TimerQueue retired;
    List finished; /* stateless sessions whose request has ended */
    Task collect;
    uint64_t last_stream; /* even; starts at random, so that runs do not reuse numbers */
    ReplayBudget replay;
    SessionSaver saver;
};

struct SessionSet {
    SessionRegistry *registry;
    LogSource *log;
    const SessionOps *ops;
    SessionSettings settings;
    TimerQueue unused, away;
};

/* A session's identity. A record stores only the id's prefix and digest. */
typedef struct SessionIdentity {
    TableEntry entry;
    SessionId id; /* in a stored session only its prefix, until the client is back */
    Digest digest;
    bool is_whole;
} SessionIdentity;

/* A session's streams, and the output that waits for its client. */
typedef struct SessionOutput {
    List streams;
    Stream *main;          /* from the first GET on */
    Buffer held;           /* notifications that wait for `main`, one per line */
    uint8_t kinds_waiting; /* see session_notify_once() */
    Replay replay;
    Backlog backlog;
} SessionOutput;

typedef struct SessionRequests {
    List all; /* of PendingRequest, the oldest first */
    size_t count;
    /* On HTTP+SSE: the last serial issued, and the last that the front has been told of. */
    uint32_t last_serial, last_told;
} SessionRequests;

struct Session {
    SessionSet *set;
    void *owner;
    List node; /* among the registry's `sessions`, or its `finished` */
    SessionIdentity name;
    SessionInfo info;
    SessionOutput output;
    SessionRequests pending;
    SavedState saved;
    Timer timer;
    const char *retirement; /* why it ends as soon as it has no pending request */
    bool cannot_revive;
    char *claims; /* of its latest request */
    char user[];
};

struct PendingRequest {
    Session *session;
    List node;
    Stream *stream; /* NULL once the front has answered it, and while it waits for a retry */
    uint32_t serial;
    uint64_t arrival;
    CallInFlight in_flight;
    bool is_initialize;
    bool is_held; /* see pending_set_held() */
    void *owner;
    Slice id;
    char storage[];
};

/*
 * A sequence of messages to a client: the response to a POST with requests in it, or a session's
 * GET. It outlives the exchange that carries it, so that another exchange can resume it.
 *
 * A POST's stream gets a number, and keeps its messages, only once it becomes an event stream. So a
 * request that is answered as plain JSON costs nothing here.
 */
struct Stream {
    Session *session;
    List node;
    Exchange *exchange; /* NULL while the client is away */
    bool can_stream;
    unsigned holds; /* one per pending request; the main stream is held permanently */

    uint64_t number;   /* 0 until it can be resumed */
    uint64_t position; /* of the latest message */
    uint64_t sent;     /* the latest that was given to an exchange */
    uint64_t failed;   /* requests hit by losses up to this position have been failed */
    ReplayLog log;
};

/* stream.c */

/* These return a stream with one hold, or NULL if out of memory. */
Stream *stream_new(Session *session, Exchange *post);
Stream *stream_new_main(Session *session);

static inline void stream_hold(Stream *s) {
    s->holds++;
}

/* The last release ends its exchange. */
void stream_release(Stream *s);

/* For a session that ends. */
void stream_free(Stream *s);

/* Returns true if a notification would reach the client, now or when it resumes. */
static inline bool stream_takes_notifications(const Stream *s) {
    return s && s->can_stream && (s->exchange || s->number != 0);
}

/* Returns true if a notification would reach the client now. */
static inline bool stream_is_live(const Stream *s) {
    return s && s->can_stream && s->exchange;
}

void stream_send(Stream *s, const Rope *message);
void stream_answer(Stream *s, uint32_t serial, Slice id, const Rope *reply);

/* Sends a control frame to the front. Does nothing if the client is away. */
void stream_tell(Stream *s, LinkType type, uint32_t serial, Slice payload);

void stream_take_exchange(Stream *s, Exchange *x);

/*
 * Tells the front that the next message follows `position`. With `prime`, the client also gets a
 * priming event if it supports that.
 */
void stream_mark(Stream *s, uint64_t position, bool prime);

bool session_takes_priming(const Session *session);
void stream_on_evicted(ReplayLog *log);

/* session.c */

/* For a stored session. `id` is only its prefix. */
int session_restore(SessionSet *set, const SessionId *id, const SessionRecord *record,
                    Session **session);

Session *session_find_by_prefix(SessionRegistry *registry, const SessionId *id);

/* `event` continues "session ID ...". */
void session_log(const Session *session, const char *event, const char *detail);

void session_note_hang_up(Session *session, Stream *stream);
void session_collect_finished(Task *task);
void session_on_unused(Timer *timer);
void session_on_not_back(Timer *timer);
void session_on_retired(Timer *timer);

static inline bool session_can_be_stored(const Session *s) {
    return s->info.is_initialized && !s->cannot_revive && !s->retirement &&
           s->set->settings.revives;
}

/* restore.c: does nothing until the saver has both a store and a loader, and loads only once. */
void session_registry_load_records(SessionRegistry *registry, bool is_late);

/* saver.c */

int saver_open(SessionSaver *a, const char *dir);

/* Retries once more if writes have failed. */
void saver_prepare_to_stop(SessionSaver *a);
void saver_close(SessionSaver *a);

/* The maximum error of a record's `last_used`. */
usec_t saver_use_precision(const SessionSet *set);

/* Rewrites the record only if its `last_used` is off by more than saver_use_precision(). */
void saver_note_use(Session *session);

/* For a session about to be freed: saver_keep() updates its record, saver_forget() removes it. */
void saver_keep(Session *session);
void saver_forget(Session *session);
