#include "pool/archive.h"

#include <errno.h>

#include "base/strv.h"
#include "pool/server.h"
#include "pool/session.h"
#include "pool/subscriptions.h"
#include "session/session-record.h"

#define CHECK_INTERVAL SECOND
#define BACKOFF_MAX (30 * SECOND)

/* The most by which the time of last use in a record may be out of date. */
#define USE_PRECISION (600 * SECOND)

static Archive *archive_of(const Session *session) {
    return &session->server->pool->archive;
}

static usec_t use_precision(const ServerConfig *config) {
    return MIN(config->session_timeout / 8, USE_PRECISION) ?: USE_PRECISION;
}

static int64_t to_calendar(usec_t then) {
    return time(NULL) - (int64_t)((clock_now() - then) / SECOND);
}

static usec_t age_of(int64_t then) {
    return (usec_t)MAX(time(NULL) - then, 0) * SECOND;
}

static void archive_put(Session *session, Slice content) {
    Archive *a = archive_of(session);
    SessionIdText name;

    if (store_put(a->store, session_id_prefix(&session->id, &name).data, content,
                  session->archived.urgent) < 0)
        log_limited("a session cannot be stored: %s", strerror(ENOMEM));
    list_remove(&session->archived.node);
    session->archived = (Archived){session->archived.node, clock_now(), .exists = content.data};
    if (!a->check.set)
        alarm_set(&a->check, CHECK_INTERVAL);
}

static void archive_write_one(Session *s) {
    AUTO_BUFFER Buffer text = {0};

    session_record_write(&text, &(SessionRecord){
                                    .digest = s->digest,
                                    .server = slice_of(s->server->config->name),
                                    .user = slice_of(s->user),
                                    .revision = slice_of(s->version),
                                    .client = slice_of(s->client),
                                    .address = slice_of(s->address),
                                    .handshake = slice_of(s->handshake),
                                    .log_level = s->log_level,
                                    .subscriptions = s->subscriptions,
                                    .is_sse = s->transport == TRANSPORT_SSE,
                                    .has_state = s->state != STATE_NONE,
                                    .in_use = session_is_listening(s) && !s->server->pool->stopping,
                                    .began = to_calendar(s->began),
                                    .last_used = to_calendar(s->last_used),
                                });
    /* No record is better than one that is out of date. */
    archive_put(s, text.failed || !session_is_revivable(s) ? SLICE_NONE : buffer_slice(&text));
}

static void archive_write(Task *task) {
    Archive *a = CONTAINER_OF(task, Archive, write);

    LIST_FOREACH(Session, session, &a->changed, archived.node) {
        if (store_is_congested(a->store))
            return;
        archive_write_one(session);
    }
    store_expect_nothing(a->store);
}

/* Which records have failed is not known. */
static void archive_try_again(Archive *a) {
    LIST_FOREACH(Server, server, &CONTAINER_OF(a, Pool, archive)->servers, node)
        LIST_FOREACH(Session, session, &server->sessions, server_node)
            archive_note_change(session);
    a->has_failed = false;
    a->backoff = MIN(2 * a->backoff, BACKOFF_MAX);
    a->retry_at = clock_now() + a->backoff;
}

static void archive_on_check(Alarm *alarm) {
    Archive *a = CONTAINER_OF(alarm, Archive, check);
    bool is_idle = list_empty(&a->changed) && store_is_idle(a->store);
    int r = store_take_error(a->store);

    if (r < 0 && a->backoff == 0) {
        log_limited("a session cannot be stored, and may not survive a restart: %s", strerror(-r));
        a->backoff = CHECK_INTERVAL;
    }
    a->has_failed |= r < 0;

    if (is_idle && a->has_failed && clock_now() >= a->retry_at) {
        archive_try_again(a);
    } else if (is_idle && !a->has_failed && a->backoff > 0) {
        log_info("sessions are stored again");
        store_forget_failures(a->store);
        a->backoff = 0;
    }
    if (!is_idle || a->backoff > 0)
        alarm_set(alarm, CHECK_INTERVAL);
    if (!list_empty(&a->changed))
        archive_write(&a->write);
}

void archive_note_change(Session *session) {
    Archive *a = archive_of(session);

    if (!a->store || (!session_is_revivable(session) && !session->archived.exists))
        return;
    list_append(&a->changed, &session->archived.node);
    task_run_this_turn(&a->write);
}

void archive_note_state(Session *session) {
    archive_note_change(session);
    session->archived.urgent = list_linked(&session->archived.node);
    if (session->archived.urgent)
        store_expect_urgent(archive_of(session)->store);
}

void archive_note_use(Session *session) {
    if (session->archived.exists &&
        session->last_used > session->archived.when + use_precision(session->server->config))
        archive_note_change(session);
}

void archive_keep(Session *session) {
    if (list_linked(&session->archived.node) ||
        (session->archived.exists && session->last_used > session->archived.when))
        archive_write_one(session);
}

void archive_forget(Session *session) {
    list_remove(&session->archived.node);
    if (session->archived.exists)
        archive_put(session, SLICE_NONE);
}

typedef struct Loaded {
    Session *session;
    usec_t unused_for;
} Loaded;

/* Returns 0 for a session that is over. */
static int restore(Pool *pool, const SessionId *name, SessionRecord *r, Loaded *loaded) {
    Server *server = pool_find_server(pool, r->server);

    if (!server || server->config->revive == REVIVE_NEVER || server_is_broadcast(server))
        return 0;

    const ServerConfig *config = server->config;
    usec_t age = r->in_use ? 0 : age_of(r->last_used);
    usec_t unused_for = age - MIN(age, use_precision(config));
    if (config->session_timeout > 0 && unused_for >= config->session_timeout)
        return 0;

    Session *s;
    int error = session_restore(server, name, r, &s);
    if (error < 0)
        return error;
    s->began -= age_of(r->began);
    s->last_used -= age;
    s->archived = (Archived){s->archived.node, clock_now(), .exists = true};
    if (r->in_use)
        archive_note_change(s);
    if (!r->has_state && store_may_be_stale(pool->archive.store)) {
        s->state = STATE_LOST;
        archive_note_state(s);
    }
    *loaded = (Loaded){s, unused_for};
    return 1;
}

static bool load_one(Archive *a, const char *name, Loaded *loaded) {
    CLEANUP(session_record_clear) SessionRecord record = {0};
    AUTO_BUFFER Buffer text = {0};
    SessionId id;

    if (!session_id_parse_prefix(slice_of(name), &id))
        return false;

    int r = store_read(a->store, name, &text, SESSION_RECORD_MAX)
                ?: session_record_parse(buffer_slice(&text), &record)
                   ?: restore(CONTAINER_OF(a, Pool, archive), &id, &record, loaded);
    bool damaged = r == -EBADMSG || r == -EFBIG;
    if (r < 0)
        log_warning("session %s is lost: %s", name,
                    damaged                 ? "its record is damaged"
                    : r == -EPROTONOSUPPORT ? "its record is from a later release"
                                            : strerror(-r));
    if (r == 0 || damaged)
        store_put(a->store, name, SLICE_NONE, false);
    return r > 0;
}

static int oldest_first(const void *a, const void *b) {
    usec_t first = ((const Loaded *)a)->unused_for, second = ((const Loaded *)b)->unused_for;

    return (first < second) - (first > second);
}

void archive_load(Archive *a) {
    AUTO_STRV char **names = NULL;
    size_t n = 0;

    if (!a->store)
        return;

    int r = store_list(a->store, &names);
    AUTO_FREE Loaded *all = calloc(strv_length(names) + 1, sizeof *all);
    if (r < 0 || !all) {
        log_errno(r ?: -ENOMEM, "cannot load the stored sessions");
        return;
    }

    for (char **name = names; name && *name; name++)
        n += load_one(a, *name, &all[n]);
    qsort(all, n, sizeof *all, oldest_first);
    for (size_t i = 0; i < n; i++)
        session_await(all[i].session, all[i].unused_for);
    task_run_this_turn(&a->write);
    if (n > 0)
        log_info("stored sessions are back: %zu", n);
}

int archive_open(Archive *a, const char *folder) {
    int r = folder ? store_open(folder, &a->store) : 0;

    if (r < 0)
        log_error("sessions will not survive a restart: cannot use %s: %s", folder,
                  r == -EBUSY ? "another pool is using it" : strerror(-r));
    list_init(&a->changed);
    task_init(&a->write, archive_write);
    return alarm_init(&a->check, archive_on_check);
}

void archive_close(Archive *a) {
    if (a->write.run)
        task_cancel(&a->write);
    alarm_clear(&a->check);
    store_close(&a->store);
}
