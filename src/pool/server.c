#include "pool/server.h"

#include <stdio.h>

#include "pool/ask.h"
#include "pool/broadcast.h"
#include "pool/call.h"

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (30 * SECOND)
#define FAILURE_MEMORY (60 * SECOND)

/* One client's odd handshake must not close a working server to the others. */
#define FAILURES_TOLERATED 2

int server_init(Server *s, Pool *pool, const ServerConfig *c) {
    int r;

    *s = (Server){.pool = pool, .config = c, .slots.max = c->max_processes};
    list_init(&s->sessions);
    if ((r = timer_queue_init(&s->start_timers, c->start_timeout, process_on_start_timeout)) < 0 ||
        (r = timer_queue_init(&s->call_timers, c->request_timeout, call_on_timeout)) < 0 ||
        (r = timer_queue_init(&s->ask_timers, c->request_timeout, ask_on_timeout)) < 0 ||
        (r = timer_queue_init(&s->idle_timers, c->idle_timeout, process_on_idle_timeout)) < 0 ||
        (r = timer_queue_init(&s->session_timers, c->session_timeout, session_on_timeout)) < 0)
        return r;
    return c->scope == SCOPE_BROADCAST ? broadcast_new(s, &s->broadcast) : 0;
}

void server_stop(Server *server, const char *cause) {
    for (Session *session; (session = LIST_FIRST(&server->sessions, Session, server_node));)
        session_end(session, &(Ending){.message = cause});
    if (server->broadcast)
        broadcast_stop(server->broadcast, cause);
}

void server_clear(Server *server) {
    broadcast_free(&server->broadcast);
    timer_queue_clear(&server->start_timers);
    timer_queue_clear(&server->call_timers);
    timer_queue_clear(&server->ask_timers);
    timer_queue_clear(&server->idle_timers);
    timer_queue_clear(&server->session_timers);
}

void server_start_succeeded(Server *server) {
    server->proven = true;
    server->n_failures = 0;
    server->backoff = server->retry_at = 0;
}

void server_start_failed(Server *server, const char *cause) {
    snprintf(server->failure, sizeof server->failure, "Server \"%s\" cannot start: %s",
             server->config->name, cause);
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
