#include "lib/backend/backend-private.h"

/* A line that looks like a broken reply may be log output, with the real reply to follow. */
#define BAD_REPLY_GRACE (500 * MSEC)

/* Clients open their GET stream just as the server begins to ask them things. */
#define FIRST_STREAM_GRACE SECOND

int backend_context_init(BackendContext *c, LogSource *log, const SharedSettings *shared) {
    int r;

    *c = (BackendContext){.log = log, .shared = shared};
    if ((r = timer_queue_init(&c->calls, 0, call_on_timeout)) < 0 ||
        (r = timer_queue_init(&c->bad_replies, BAD_REPLY_GRACE, call_on_timeout)) < 0 ||
        (r = timer_queue_init(&c->sent_requests, 0, server_request_on_timeout)) < 0 ||
        (r = timer_queue_init(&c->requests_for_away, 0, server_request_on_timeout)) < 0)
        return r;
    return timer_queue_init(&c->requests_for_no_stream, FIRST_STREAM_GRACE,
                            server_request_on_timeout);
}

void backend_context_configure(BackendContext *c, const BackendSettings *settings) {
    c->settings = *settings;
    timer_queue_set_duration(&c->calls, settings->request_timeout);
    timer_queue_set_duration(&c->sent_requests, settings->request_timeout);
    timer_queue_set_duration(&c->requests_for_away, settings->reconnect_timeout);
}

void backend_context_clear(BackendContext *c) {
    timer_queue_clear(&c->calls);
    timer_queue_clear(&c->bad_replies);
    timer_queue_clear(&c->sent_requests);
    timer_queue_clear(&c->requests_for_away);
    timer_queue_clear(&c->requests_for_no_stream);
}
