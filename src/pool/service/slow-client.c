/*
 * Handles a client that does not read. If it has its own process, that is paused, and nothing is
 * lost. A shared process must keep running, so there the client is dropped.
 */
#include "pool/service/service-private.h"

/* Enough to keep a stream busy while the server is being woken. */
#define GROWING_MAX MIB

/* A client that is far behind is kept, while there is room, if it reads at least this often. */
#define SLOW_CLIENT_TIMEOUT SECOND

static size_t backlog_limit(const PoolSession *s) {
    return MAX(s->service->server.pool->shared.max_message_size, GROWING_MAX);
}

bool pool_session_is_far_behind(const PoolSession *s) {
    return session_backlog(s->session)->total > 3 * backlog_limit(s);
}

/* One message of the largest size is never too much, even behind a whole replay. */
static bool is_over_limit(const PoolSession *s) {
    return s->behind > backlog_limit(s) + GROWING_MAX + s->service->server.config.replay_size;
}

static bool is_hopeless(const PoolSession *s) {
    return is_over_limit(s) && s->behind > 4 * backlog_limit(s);
}

static bool are_all_too_much(const SlowClients *slow, const PoolSession *any) {
    return slow->total > shared_settings_memory_budget(&any->service->server.pool->shared) / 2;
}

static bool has_stopped_reading(const PoolSession *s) {
    return clock_now() - MAX(s->behind_since, session_backlog(s->session)->last_read) >=
           SLOW_CLIENT_TIMEOUT;
}

/* Returns the session that is furthest behind among those that must be dropped, or NULL. */
static PoolSession *find_one_to_drop(SlowClients *slow) {
    PoolSession *worst = NULL;

    LIST_FOREACH(PoolSession, s, &slow->sessions, slow_node) {
        if (is_over_limit(s))
            alarm_set(&slow->recheck, SLOW_CLIENT_TIMEOUT / 4);
        if ((are_all_too_much(slow, s) || is_hopeless(s) ||
             (is_over_limit(s) && has_stopped_reading(s))) &&
            (!worst || s->behind > worst->behind))
            worst = s;
    }
    return worst;
}

static void slow_clients_drop(Task *task) {
    SlowClients *slow = CONTAINER_OF(task, SlowClients, drop);

    for (PoolSession *s; (s = find_one_to_drop(slow));) {
        server_warn(&s->service->server,
                    "a client is dropped: it is %zu bytes behind a shared process", s->behind);
        backlog_drop_largest(session_backlog(s->session),
                             "Connection closed: the client did not read its messages in time");
    }
}

static void slow_clients_look_again(Alarm *alarm) {
    slow_clients_drop(&CONTAINER_OF(alarm, SlowClients, recheck)->drop);
}

int slow_clients_init(SlowClients *slow) {
    *slow = (SlowClients){0};
    list_init(&slow->sessions);
    task_init(&slow->drop, slow_clients_drop);
    return alarm_init(&slow->recheck, slow_clients_look_again);
}

void slow_clients_clear(SlowClients *slow) {
    task_cancel(&slow->drop);
    alarm_clear(&slow->recheck);
}

static void pause_own_processes(PoolSession *s, bool paused) {
    placement_pause(placement_of(s), paused);
    if (!s->has_moved)
        return;
    for (Call *call = NULL; (call = call_next_of_client(s->client, call));)
        if (!group_is_shared(backend_group(call_backend(call))))
            process_pause(worker_process(translator_owner(translator_of_call(call))),
                          PAUSE_FOR_CLIENT, paused);
}

void slow_client_note_backlog(void *pool_session) {
    PoolSession *s = pool_session;
    const Backlog *backlog = session_backlog(s->session);
    SlowClients *slow = &s->service->services->slow;
    bool shared = group_is_shared(client_group(s->client));
    size_t behind = shared ? backlog->total : 0;

    s->service->unread += backlog->total - s->unread;
    s->unread = backlog->total;
    if (s->behind == 0 && behind > 0)
        s->behind_since = clock_now();
    slow->total += behind - s->behind;
    s->behind = behind;
    list_remove(&s->slow_node);
    if (behind > 0)
        list_append(&slow->sessions, &s->slow_node);
    if (behind > 0 &&
        (are_all_too_much(slow, s) || is_hopeless(s) || (is_over_limit(s) && !slow->recheck.set)))
        task_run_this_turn(&slow->drop);

    /* One large reply that is read slowly does not hold up the session's other calls. */
    pause_own_processes(
        s, !shared && (backlog->growing > GROWING_MAX || backlog->total > backlog_limit(s)));
}
