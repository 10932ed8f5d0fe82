#include <errno.h>

#include "lib/era/era-private.h"

/* How long to collect a server's requests, so that they go out in one "input_required". */
#define GATHER_TIME (20 * MSEC)

/* The delay before a retry after an "input_required" that asks for nothing. */
#define ROUND_PAUSE (250 * MSEC)

/* Between the end of one listen of the relay's and the next. */
#define LISTEN_PAUSE SECOND

/* Between a first call's reply and the lists that have waited for it. */
#define FETCH_PAUSE (20 * MSEC)

/* Between two tries of a call that waits for a user to finish at an elicitation URL. */
#define ELICITATION_PAUSE (5 * SECOND)

/* Defers work until the current call stack has returned. */
#define AT_ONCE 1

int upstream_new(LogSource *log, const SharedSettings *shared, Upstream **upstream) {
    CLEANUP(upstream_free) Upstream *u = calloc(1, sizeof *u);
    int r;

    if (!u)
        return -ENOMEM;
    if ((r = backend_context_init(&u->context, log, shared)) < 0 ||
        (r = timer_queue_init(&u->handshakes, HANDSHAKE_TICK, handshake_on_tick)) < 0 ||
        (r = timer_queue_init(&u->gathering, GATHER_TIME, parked_call_on_gathered)) < 0 ||
        (r = timer_queue_init(&u->paused_rounds, ROUND_PAUSE, input_round_on_paused)) < 0 ||
        (r = timer_queue_init(&u->paused_listens, LISTEN_PAUSE, upstream_listen_on_paused)) < 0 ||
        (r = timer_queue_init(&u->long_listens, LISTEN_PAUSE / 10, upstream_listen_on_paused)) <
            0 ||
        (r = timer_queue_init(&u->paused_fetches, FETCH_PAUSE, list_fetch_on_paused)) < 0 ||
        (r = timer_queue_init(&u->queue, AT_ONCE, forward_on_turn)) < 0 ||
        (r = timer_queue_init(&u->elicitations, ELICITATION_PAUSE, forward_on_elicitation)) < 0 ||
        (r = timer_queue_init(&u->completed_elicitations, AT_ONCE, forward_on_elicitation)) < 0 ||
        (r = timer_queue_init(&u->state_timers, 0, request_state_on_timeout)) < 0)
        return r;
    *upstream = TAKE_PTR(u);
    return 0;
}

void upstream_free(Upstream **upstream) {
    Upstream *u = TAKE_PTR(*upstream);

    if (!u)
        return;
    backend_context_clear(&u->context);
    timer_queue_clear(&u->handshakes);
    timer_queue_clear(&u->gathering);
    timer_queue_clear(&u->paused_rounds);
    timer_queue_clear(&u->paused_listens);
    timer_queue_clear(&u->paused_fetches);
    timer_queue_clear(&u->state_timers);
    timer_queue_clear(&u->queue);
    timer_queue_clear(&u->long_listens);
    timer_queue_clear(&u->elicitations);
    timer_queue_clear(&u->completed_elicitations);
    table_clear(&u->parked);
    table_clear(&u->request_states);
    free(u);
}

BackendContext *upstream_context(Upstream *u) {
    return &u->context;
}

void upstream_configure(Upstream *u, const BackendSettings *settings) {
    backend_context_configure(&u->context, settings);
    timer_queue_set_duration(&u->state_timers, settings->request_timeout);
}

void upstream_set_eras(Upstream *u, Eras given) {
    u->eras = given;
    u->detects_eras = given.legacy == ERA_UNKNOWN && given.modern == ERA_UNKNOWN;
}

Eras upstream_eras(const Upstream *u) {
    return u->eras;
}
