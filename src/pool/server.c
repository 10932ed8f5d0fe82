#include "pool/server.h"

#include <errno.h>
#include <stdio.h>

#include "pool/ask.h"
#include "pool/broadcast.h"
#include "pool/call.h"
#include "pool/group.h"
#include "pool/pin.h"

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (30 * SECOND)
#define FAILURE_MEMORY (60 * SECOND)

/* One client's odd handshake must not close a working server to the others. */
#define FAILURES_TOLERATED 2

static const struct {
    size_t queue, duration;
    void (*expire)(Timer *timer);
} timers[] = {
#define TIMERS(queue, duration, expire) \
    { offsetof(Server, queue), offsetof(ServerConfig, duration), expire }
    TIMERS(start_timers, start_timeout, process_on_start_timeout),
    TIMERS(idle_timers, idle_timeout, process_on_idle_timeout),
    TIMERS(list_only_timers, list_only_timeout, process_on_idle_timeout),
    TIMERS(call_timers, request_timeout, call_on_timeout),
    TIMERS(ask_timers, request_timeout, ask_on_timeout),
    TIMERS(pin_timers, request_timeout, pin_on_timeout),
    TIMERS(awaited_asks, reconnect_timeout, ask_on_timeout),
    TIMERS(session_timers, session_timeout, session_on_timeout),
    TIMERS(reconnect_timers, reconnect_timeout, session_on_not_back),
};

static TimerQueue *queue_at(Server *s, size_t i) {
    return (TimerQueue *)((char *)s + timers[i].queue);
}

/* To a timer queue, 0 means for ever. */
static void settle_timeouts(ServerConfig *c) {
    c->reconnect_timeout = MAX(c->reconnect_timeout, 1);
    /* Without revival, even a session that has only listed things has itself to lose. */
    if (c->revive == REVIVE_NEVER || c->list_only_timeout == 0 ||
        (c->idle_timeout > 0 && c->idle_timeout < c->list_only_timeout))
        c->list_only_timeout = c->idle_timeout;
}

static void server_forget_eras(Server *s) {
    static const Eras given[] = {
        [ERA_SETTING_AUTO] = {ERA_UNKNOWN, ERA_UNKNOWN},
        [ERA_SETTING_LEGACY] = {ERA_SPOKEN, ERA_NOT_SPOKEN},
        [ERA_SETTING_MODERN] = {ERA_NOT_SPOKEN, ERA_SPOKEN},
        [ERA_SETTING_BOTH] = {ERA_SPOKEN, ERA_SPOKEN},
    };

    s->eras = given[s->config->era];
}

int server_update(Server *s, ServerConfig *config) {
    server_config_clear(s->config);
    *s->config = *config;
    *config = (ServerConfig){0};

    settle_timeouts(s->config);
    for (size_t i = 0; i < ELEMENTSOF(timers); i++)
        timer_queue_set_duration(queue_at(s, i),
                                 *(usec_t *)((char *)s->config + timers[i].duration));
    s->slots.max = (int)s->config->max_processes;
    spares_trim(&s->spares, s->config->warm);

    int r = server_is_broadcast(s) && !s->broadcast ? broadcast_new(s, &s->broadcast) : 0;
    s->unlisted |= r < 0;
    return r;
}

int server_new(Pool *pool, ServerConfig *config, Server **server) {
    Server *s = calloc(1, sizeof *s);

    if (!s)
        return -ENOMEM;
    s->pool = pool;
    list_init(&s->node);
    list_init(&s->sessions);
    list_init(&s->groups);
    list_init(&s->processes);
    accounts_init(&s->accounts);

    int r = (s->config = calloc(1, sizeof *s->config)) ? spares_init(&s->spares) : -ENOMEM;
    for (size_t i = 0; r >= 0 && i < ELEMENTSOF(timers); i++)
        r = timer_queue_init(queue_at(s, i), 0, timers[i].expire);
    if (r < 0 || (r = server_update(s, config)) < 0) {
        server_free(s);
        return r;
    }
    server_forget_eras(s);
    list_append(&pool->servers, &s->node);
    *server = s;
    return 0;
}

void server_stop(Server *server, const char *cause) {
    Ending ending = {.message = cause};

    if (server->broadcast)
        broadcast_stop(server->broadcast, cause);
    LIST_FOREACH(Process, process, &server->processes, server_node)
        if (process->state != PROCESS_STOPPING)
            process_end(process, &ending);
    LIST_FOREACH(Session, session, &server->sessions, server_node)
        session_suspend(session, &ending);
}

void server_retire(Server *server, const char *cause) {
    bool has_no_sessions = server->unlisted || server_is_broadcast(server);

    LIST_FOREACH(Group, group, &server->groups, server_node)
        group_retire(group, cause);
    LIST_FOREACH(Session, session, &server->sessions, server_node)
        if (has_no_sessions || (session->has_used_process && !session_is_revivable(session)) ||
            (session->group->scope != server->config->scope && group_join(session, NULL) < 0))
            session_retire(session, cause);
    if (server->broadcast)
        broadcast_stop(server->broadcast, cause);
    server_forget_eras(server);
    spares_renew(&server->spares);
    server_start_succeeded(server);
    server->proven = false;
}

void server_free(Server *server) {
    list_remove(&server->node);
    broadcast_free(&server->broadcast);
    spares_clear(&server->spares);
    accounts_clear(&server->accounts);
    for (size_t i = 0; i < ELEMENTSOF(timers); i++)
        timer_queue_clear(queue_at(server, i));
    table_clear(&server->shared_groups);
    table_clear(&server->parked);
    table_clear(&server->pins);
    if (server->config)
        server_config_clear(server->config);
    free(server->config);
    free(server);
}

void server_start_succeeded(Server *server) {
    server->proven = true;
    server->n_failures = 0;
    server->backoff = server->retry_at = 0;
}

void server_start_failed(Server *server, const char *cause, bool had_own_env) {
    snprintf(server->failure, sizeof server->failure, "Server \"%s\" cannot start: %s",
             server->config->name, cause);
    server->stats.failed_starts++;
    stats_note_error(&server->stats, server->failure);
    if (had_own_env || server_is_backing_off(server) ||
        (server->proven && ++server->n_failures <= FAILURES_TOLERATED))
        return;

    server->proven = false;
    server->backoff = MIN(MAX(2 * server->backoff, BACKOFF_FIRST), BACKOFF_MAX);
    server->retry_at = clock_now() + server->backoff;
    server_warn(server, "no new start for %g s", usec_to_seconds(server->backoff));
}

bool server_is_backing_off(const Server *server) {
    return server->retry_at > 0 && clock_now() < server->retry_at;
}

bool server_is_failing(const Server *server) {
    return server->retry_at > 0 && clock_now() < server->retry_at + FAILURE_MEMORY;
}
