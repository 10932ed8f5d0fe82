#include <errno.h>
#include <sys/random.h>

#include "lib/session/session-private.h"

int session_registry_new(const SharedSettings *shared, Backlog *leftovers, const char *dir,
                         SessionRegistry **registry) {
    CLEANUP(session_registry_free) SessionRegistry *r = malloc(sizeof *r);
    uint32_t random;

    if (!r)
        return -ENOMEM;
    *r = (SessionRegistry){.shared = shared, .leftovers = leftovers};
    list_init(&r->sessions);
    list_init(&r->finished);
    task_init(&r->collect, session_collect_finished);
    if (getrandom(&random, sizeof random, 0) < 0)
        return -errno;
    r->last_stream = (uint64_t)random << 12;

    int error = timer_queue_init(&r->retired, 1, session_on_retired)
                    ?: replay_budget_init(&r->replay, stream_on_evicted)
                       ?: saver_open(&r->saver, dir);
    if (error == 0)
        *registry = TAKE_PTR(r);
    return error;
}

void session_registry_collect(SessionRegistry *r) {
    session_collect_finished(&r->collect);
}

void session_registry_free(SessionRegistry **registry) {
    SessionRegistry *r = TAKE_PTR(*registry);

    if (!r)
        return;
    task_cancel(&r->collect);
    saver_close(&r->saver);
    timer_queue_clear(&r->retired);
    replay_budget_clear(&r->replay);
    table_clear(&r->by_id);
    free(r);
}

void session_registry_set_replay_size(SessionRegistry *r, size_t size) {
    r->replay.max = size;
}

size_t session_registry_count(const SessionRegistry *r) {
    return r->by_id.count;
}

void session_registry_stop(SessionRegistry *r) {
    r->stopping = true;
    saver_prepare_to_stop(&r->saver);
}

int session_set_new(SessionRegistry *registry, LogSource *log, const SessionOps *ops,
                    SessionSet **set) {
    CLEANUP(session_set_free) SessionSet *s = malloc(sizeof *s);

    if (!s)
        return -ENOMEM;
    *s = (SessionSet){.registry = registry, .log = log, .ops = ops};

    int r = timer_queue_init(&s->unused, 0, session_on_unused)
                ?: timer_queue_init(&s->away, 0, session_on_not_back);
    if (r == 0)
        *set = TAKE_PTR(s);
    return r;
}

void session_set_configure(SessionSet *set, const SessionSettings *settings) {
    set->settings = *settings;
    timer_queue_set_duration(&set->unused, settings->unused_timeout);
    timer_queue_set_duration(&set->away, settings->reconnect_timeout);
}

void session_set_free(SessionSet **set) {
    SessionSet *s = TAKE_PTR(*set);

    if (!s)
        return;
    timer_queue_clear(&s->unused);
    timer_queue_clear(&s->away);
    free(s);
}

void *session_set_find_unused(const SessionSet *set, bool (*fits)(void *owner, void *userdata),
                              void *userdata) {
    LIST_FOREACH(Session, session, &set->unused.timers, timer.node)
        if (fits(session->owner, userdata))
            return session->owner;
    return NULL;
}
