#include "pool/server.h"

#include <errno.h>
#include <stdio.h>

#include "pool/ask.h"
#include "pool/broadcast.h"
#include "pool/call.h"

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (30 * SECOND)
#define FAILURE_MEMORY (60 * SECOND)

/* One client's odd handshake must not close a working server to the others. */
#define FAILURES_TOLERATED 2

int server_update(Server *s, ServerConfig *config) {
    server_config_clear(s->config);
    *s->config = *config;
    *config = (ServerConfig){0};

    s->slots.max = (int)s->config->max_processes;
    timer_queue_set_duration(&s->start_timers, s->config->start_timeout);
    timer_queue_set_duration(&s->call_timers, s->config->request_timeout);
    timer_queue_set_duration(&s->ask_timers, s->config->request_timeout);
    timer_queue_set_duration(&s->idle_timers, s->config->idle_timeout);
    timer_queue_set_duration(&s->list_only_timers, s->config->list_only_timeout);
    timer_queue_set_duration(&s->session_timers, s->config->session_timeout);

    spares_trim(&s->spares, s->config->warm);

    int r = server_is_broadcast(s) && !s->broadcast ? broadcast_new(s, &s->broadcast) : 0;
    s->unlisted |= r < 0;
    return r;
}

int server_new(Pool *pool, ServerConfig *config, Server **server) {
    Server *s = calloc(1, sizeof *s);
    int r = -ENOMEM;

    if (!s)
        return r;
    s->pool = pool;
    list_init(&s->node);
    list_init(&s->sessions);
    list_init(&s->processes);
    if ((r = spares_init(&s->spares)) < 0 ||
        (r = -ENOMEM, !(s->config = calloc(1, sizeof *s->config))) ||
        (r = timer_queue_init(&s->list_only_timers, 0, process_on_idle_timeout)) < 0 ||
        (r = timer_queue_init(&s->start_timers, 0, process_on_start_timeout)) < 0 ||
        (r = timer_queue_init(&s->call_timers, 0, call_on_timeout)) < 0 ||
        (r = timer_queue_init(&s->ask_timers, 0, ask_on_timeout)) < 0 ||
        (r = timer_queue_init(&s->idle_timers, 0, process_on_idle_timeout)) < 0 ||
        (r = timer_queue_init(&s->session_timers, 0, session_on_timeout)) < 0 ||
        (r = server_update(s, config)) < 0) {
        server_free(s);
        return r;
    }
    list_append(&pool->servers, &s->node);
    *server = s;
    return 0;
}

void server_stop(Server *server, const char *cause) {
    Ending ending = {.message = cause};

    LIST_FOREACH(Session, session, &server->sessions, server_node)
        session_end(session, &ending);
    if (server->broadcast)
        broadcast_stop(server->broadcast, cause);
    /* Spares, and those of probes. */
    LIST_FOREACH(Process, process, &server->processes, server_node)
        if (process->state != PROCESS_STOPPING)
            process_end(process, &ending);
}

void server_retire(Server *server, const char *cause) {
    LIST_FOREACH(Session, session, &server->sessions, server_node)
        session_retire(session, cause);
    if (server->broadcast)
        broadcast_stop(server->broadcast, cause);
    spares_renew(&server->spares);
    server_start_succeeded(server);
    server->proven = false;
}

void server_free(Server *server) {
    list_remove(&server->node);
    broadcast_free(&server->broadcast);
    spares_clear(&server->spares);
    timer_queue_clear(&server->list_only_timers);
    timer_queue_clear(&server->start_timers);
    timer_queue_clear(&server->call_timers);
    timer_queue_clear(&server->ask_timers);
    timer_queue_clear(&server->idle_timers);
    timer_queue_clear(&server->session_timers);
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

void server_start_failed(Server *server, const char *cause) {
    snprintf(server->failure, sizeof server->failure, "Server \"%s\" cannot start: %s",
             server->config->name, cause);
    server->stats.failed_starts++;
    stats_note_error(&server->stats, server->failure);
    if (server_is_backing_off(server) ||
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
