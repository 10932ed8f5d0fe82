/*
 * The hub's requests for a list that is on its way. A waiter keeps no query: it is told to ask
 * again, when the list has come or after a moment. That also shows the hub that the pool is alive.
 */
#include "pool/service/service-private.h"

#define POLL_TIME (300 * MSEC)

/* For a server that is known to be slow. */
#define SHORT_TIME (100 * MSEC)

typedef struct ListWaiter {
    List node;
    Timer timer;
    Exchange *exchange;
    ListKind part;
} ListWaiter;

static void waiter_free(void *waiter) {
    ListWaiter *w = waiter;

    list_remove(&w->node);
    timer_stop(&w->timer);
    free(w);
}

static void waiter_wake(ListWaiter *w) {
    exchange_end(w->exchange, LINK_ASK_AGAIN, NULL);
    waiter_free(w);
}

static void on_timeout(Timer *timer) {
    waiter_wake(CONTAINER_OF(timer, ListWaiter, timer));
}

int list_waits_init(ListWaits *waits) {
    return timer_queue_init(&waits->polls, POLL_TIME, on_timeout)
               ?: timer_queue_init(&waits->short_polls, SHORT_TIME, on_timeout);
}

void list_waits_clear(ListWaits *waits) {
    timer_queue_clear(&waits->polls);
    timer_queue_clear(&waits->short_polls);
}

void list_waiters_add(ListWaits *waits, List *waiters, Exchange *x, ListKind part, bool is_short) {
    static const ExchangeOps ops = {.abandoned = waiter_free};
    ListWaiter *w = malloc(sizeof *w);

    if (!w) {
        exchange_end(x, LINK_UNAVAILABLE, CALL_NO_MEMORY);
        return;
    }
    *w = (ListWaiter){.exchange = x, .part = part};
    list_init(&w->node);
    timer_init(&w->timer);
    list_append(waiters, &w->node);
    timer_start(&w->timer, is_short ? &waits->short_polls : &waits->polls);
    exchange_set_owner(x, &ops, w);
}

void list_waiters_wake(List *waiters, unsigned parts) {
    LIST_FOREACH(ListWaiter, w, waiters, node)
        if (parts & LIST_BIT(w->part))
            waiter_wake(w);
}
