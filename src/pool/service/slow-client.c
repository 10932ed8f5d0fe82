/*
 * What becomes of a client that does not read. A process of its own is paused, and nothing is lost.
 * A shared process must go on, so there the client is dropped.
 */
#include "pool/service/service-private.h"

/* Enough to keep a stream busy while the server is being woken. */
#define GROWING_MAX MIB

static size_t backlog_limit(const PoolSession *s) {
    return MAX(s->service->server.pool->terms.max_message_size, GROWING_MAX);
}

bool pool_session_is_far_behind(const PoolSession *s) {
    return session_backlog(s->session)->total > 3 * backlog_limit(s);
}

/* One message of the largest size is never too much, even behind a whole replay. */
static bool is_too_much(const SlowClients *slow, const PoolSession *s) {
    const Server *server = &s->service->server;

    return s->behind > backlog_limit(s) + GROWING_MAX + server->config.replay_size ||
           slow->total > terms_memory_budget(&server->pool->terms) / 2;
}

static PoolSession *furthest_behind(const SlowClients *slow) {
    PoolSession *worst = NULL;

    LIST_FOREACH(PoolSession, s, &slow->sessions, slow_node)
        if (!worst || s->behind > worst->behind)
            worst = s;
    return worst;
}

static void slow_clients_drop(Task *task) {
    SlowClients *slow = CONTAINER_OF(task, SlowClients, drop);

    for (PoolSession *s; (s = furthest_behind(slow)) && is_too_much(slow, s);) {
        server_warn(&s->service->server,
                    "a client is dropped: it is %zu bytes behind a shared process", s->behind);
        backlog_drop_largest(session_backlog(s->session),
                             "Connection closed: the client did not read its messages in time");
    }
}

void slow_clients_init(SlowClients *slow) {
    *slow = (SlowClients){0};
    list_init(&slow->sessions);
    task_init(&slow->drop, slow_clients_drop);
}

void slow_client_note_backlog(void *pool_session) {
    PoolSession *s = pool_session;
    const Backlog *backlog = session_backlog(s->session);
    SlowClients *slow = &s->service->services->slow;
    bool shared = group_is_shared(client_group(s->client));
    size_t behind = shared ? backlog->total : 0;

    slow->total += behind - s->behind;
    s->behind = behind;
    list_remove(&s->slow_node);
    if (behind > 0)
        list_append(&slow->sessions, &s->slow_node);
    if (behind > 0 && is_too_much(slow, s))
        task_run_this_turn(&slow->drop);

    /* One large reply that is read slowly does not hold up the session's other calls. */
    placement_pause(placement_of(s), !shared && (backlog->growing > GROWING_MAX ||
                                                 backlog->total > backlog_limit(s)));
}
