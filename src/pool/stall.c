#include "pool/stall.h"

#include "pool/group.h"
#include "pool/server.h"

/* Enough to keep a stream busy while the server is being woken. */
#define GROWING_MAX MIB

static size_t backlog_limit(const Pool *pool) {
    return MAX(pool->terms.max_message_size, GROWING_MAX);
}

bool stall_is_far_behind(const Session *session) {
    return session->backlog.total > 3 * backlog_limit(session->server->pool);
}

/* One message of the largest size is never too much, even behind a whole replay. */
static bool is_too_much(const Pool *pool, const Session *session) {
    return session->behind >
               backlog_limit(pool) + GROWING_MAX + session->server->config->replay_size ||
           pool->stalls.total > terms_memory_budget(&pool->terms) / 2;
}

static Session *furthest_behind(const Stalls *stalls) {
    Session *worst = NULL;

    LIST_FOREACH(Session, session, &stalls->sessions, behind_node)
        if (!worst || session->behind > worst->behind)
            worst = session;
    return worst;
}

static Exchange *largest_backlog(const Session *session) {
    Exchange *worst = NULL;

    LIST_FOREACH(Exchange, x, &session->backlog.exchanges, backlog_node)
        if (!worst || x->charged > worst->charged)
            worst = x;
    return worst;
}

static void stalls_shed(Task *task) {
    Pool *pool = CONTAINER_OF(task, Pool, stalls.shed);

    for (Session *s; (s = furthest_behind(&pool->stalls)) && is_too_much(pool, s);) {
        server_warn(s->server, "a client is dropped: it is %zu bytes behind a shared process",
                    s->behind);
        exchange_cut_off(largest_backlog(s),
                         "Connection closed: the client did not read its messages in time");
    }
}

void stalls_init(Stalls *stalls) {
    list_init(&stalls->sessions);
    task_init(&stalls->shed, stalls_shed);
}

void stall_on_backlog(Backlog *backlog) {
    Session *session = CONTAINER_OF(backlog, Session, backlog);
    Pool *pool = session->server->pool;
    bool shared = group_is_shared(session->group);
    size_t behind = shared ? backlog->total : 0;

    pool->stalls.total += behind - session->behind;
    session->behind = behind;
    list_remove(&session->behind_node);
    if (behind > 0)
        list_append(&pool->stalls.sessions, &session->behind_node);
    else if (session_is_stateless(session))
        session_touch(session);
    if (behind > 0 && is_too_much(pool, session))
        task_run_this_turn(&pool->stalls.shed);

    /* One large reply that is read slowly does not hold up the session's other calls. */
    LIST_FOREACH(Backend, b, &session->group->backends, node)
        process_pause(b->process, !shared && (backlog->growing > GROWING_MAX ||
                                              backlog->total > backlog_limit(pool)));
}
