#include <errno.h>

#include "front/http/http-private.h"

/* A call that takes longer is answered as a stream, so that it can be kept alive. */
#define SLOW_CALL SECOND

/* How long a refusal waits for the rest of the request's body, which is discarded. */
#define EARLY_REPLY_WAIT SECOND

int http_server_new(const SharedSettings *shared, const HttpServerOps *ops, void *owner,
                    HttpServer **server) {
    CLEANUP(http_server_free) HttpServer *s = malloc(sizeof *s);

    if (!s)
        return -ENOMEM;
    *s = (HttpServer){.shared = shared, .ops = ops, .owner = owner};
    list_init(&s->connections);

    int r = timer_queue_init(&s->slow_calls, 0, http_response_on_silence)
                ?: timer_queue_init(&s->keepalives, 0, http_response_on_silence)
 ?: timer_queue_init(&s->early_replies, EARLY_REPLY_WAIT, fcgi_connection_on_early_reply_due);
    if (r == 0)
        *server = TAKE_PTR(s);
    return r;
}

void http_server_free(HttpServer **server) {
    HttpServer *s = TAKE_PTR(*server);

    if (!s)
        return;
    LIST_FOREACH(FcgiConnection, c, &s->connections, node)
        fcgi_connection_free(c);
    timer_queue_clear(&s->slow_calls);
    timer_queue_clear(&s->keepalives);
    timer_queue_clear(&s->early_replies);
    http_response_release_scratch();
    free(s);
}

void http_server_set_keepalive(HttpServer *s, usec_t interval, bool as_event) {
    timer_queue_set_duration(&s->slow_calls, MIN(interval ?: SLOW_CALL, SLOW_CALL));
    timer_queue_set_duration(&s->keepalives, interval);
    s->keepalive_is_event = as_event;
}

/*
 * Closing an idle connection would race with nginx sending a request on it. So send an empty record
 * instead: nginx then closes the connection if it is idle, and otherwise ignores it.
 */
void http_server_stop(HttpServer *s) {
    s->stopping = true;
    LIST_FOREACH(FcgiConnection, c, &s->connections, node)
        if (!c->request && c->request_id != FCGI_NULL_REQUEST_ID) {
            fcgi_write_record(&c->channel.output, FCGI_STDERR, c->request_id, SLICE_NONE);
            channel_flush(&c->channel);
        }
}

bool http_server_has_connections(const HttpServer *s) {
    return !list_empty(&s->connections);
}

uint64_t http_server_count_requests(const HttpServer *s) {
    return s->n_requests;
}

void http_server_visit(HttpServer *s, void (*visit)(HttpRequest *r)) {
    LIST_FOREACH(FcgiConnection, c, &s->connections, node)
        if (c->request)
            visit(c->request);
}
