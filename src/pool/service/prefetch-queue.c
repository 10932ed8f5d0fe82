/*
 * Decides when a prefetch may start. Each server has only a few at a time, so that one that hangs
 * takes few processes, however many people have credentials of their own for it. The pool has only
 * a few that are just starting, so that a client's own start finds a CPU and a maxStarts slot.
 */
#include "lib/base/host-limits.h"
#include "pool/service/service-private.h"

#define RUNNING_MAX 8

/* A server's prefetches take at most this part of the pool's processes. */
#define SHARE_OF_POOL 16

/* One that takes longer is probably waiting, and no longer keeps others from starting. */
#define YOUNG_TIME SECOND

static bool is_at_limit(const Service *service) {
    int share = launcher_slots(service->services->launcher)->max / SHARE_OF_POOL;

    return service->prefetches.n_running >= (share > RUNNING_MAX ? RUNNING_MAX : MAX(share, 1));
}

Prefetch *prefetch_queue_find_blocker(const Service *service) {
    return is_at_limit(service) ? LIST_FIRST(&service->prefetches.running, Prefetch, node) : NULL;
}

bool prefetch_queue_is_futile(const Service *service) {
    return is_at_limit(service) && service->prefetches.n_failures >= RUNNING_MAX;
}

void prefetch_queue_wake(PrefetchQueue *q) {
    if (!list_empty(&q->services[true]) || !list_empty(&q->services[false]))
        task_run_next_turn(&q->pass);
}

void prefetch_queue_add(Prefetch *p, bool is_awaited) {
    PrefetchSchedule *own = &p->service->prefetches;
    PrefetchQueue *q = &p->service->services->prefetch_queue;

    if (list_linked(&p->node) && (p->is_awaited || !is_awaited))
        return;
    p->is_awaited = is_awaited;
    list_append(&own->queued[is_awaited], &p->node);
    if (!list_linked(&own->queue_nodes[is_awaited]))
        list_append(&q->services[is_awaited], &own->queue_nodes[is_awaited]);
    prefetch_queue_wake(q);
}

void prefetch_queue_note_start(Prefetch *p) {
    PrefetchQueue *q = &p->service->services->prefetch_queue;

    list_append(&p->service->prefetches.running, &p->node);
    p->service->prefetches.n_running++;
    q->n_running++;
    /* A remote server's process needs next to no CPU. */
    if (p->service->server.config.origin)
        return;
    timer_start(&p->youth, &q->young);
    p->is_young = true;
    q->n_young++;
}

static void on_grown(Timer *timer) {
    Prefetch *p = CONTAINER_OF(timer, Prefetch, youth);
    PrefetchQueue *q = &p->service->services->prefetch_queue;

    timer_stop(timer);
    q->n_young -= p->is_young;
    p->is_young = false;
    prefetch_queue_wake(q);
}

void prefetch_queue_note_end(Prefetch *p) {
    list_remove(&p->node);
    p->service->prefetches.n_running--;
    p->service->services->prefetch_queue.n_running--;
    on_grown(&p->youth);
}

/* The servers take turns. */
static Prefetch *take_next(PrefetchQueue *q, bool is_awaited) {
    for (List *node = q->services[is_awaited].next, *next; node != &q->services[is_awaited];
         node = next) {
        PrefetchSchedule *own = CONTAINER_OF(node - is_awaited, PrefetchSchedule, queue_nodes[0]);
        Prefetch *p = LIST_FIRST(&own->queued[is_awaited], Prefetch, node);

        next = node->next;
        if (!p) {
            list_remove(node);
        } else if (!is_at_limit(p->service) &&
                   (q->n_young < q->young_max || p->service->server.config.origin)) {
            list_append(&q->services[is_awaited], node);
            return p;
        }
    }
    return NULL;
}

static void pass(Task *task) {
    PrefetchQueue *q = CONTAINER_OF(task, PrefetchQueue, pass);
    Prefetch *p = take_next(q, true) ?: take_next(q, false);

    if (!p)
        return;
    q->start(p);
    prefetch_queue_wake(q);
}

int prefetch_queue_init(PrefetchQueue *q, void (*start)(Prefetch *p)) {
    *q = (PrefetchQueue){.young_max = 2 * (int)host_count_cpus(), .start = start};
    list_init(&q->services[false]);
    list_init(&q->services[true]);
    task_init(&q->pass, pass);
    return timer_queue_init(&q->young, YOUNG_TIME, on_grown);
}

void prefetch_queue_clear(PrefetchQueue *q) {
    if (q->pass.run)
        task_cancel(&q->pass);
    timer_queue_clear(&q->young);
    timer_queue_clear(&q->over);
    table_clear(&q->by_key);
}
