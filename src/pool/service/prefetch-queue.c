/*
 * Decides when a prefetch may start. Each server has only a few at a time, so that one that hangs
 * takes few processes, however many people have credentials of their own for it. The pool has only
 * a few that are just starting, so that a client's own start finds a CPU and a maxStarts slot.
 *
 * Some people's keys may make a server hang, and so take all of its few. Those then make way, and
 * start again when nobody else waits.
 */
#include "lib/base/host-limits.h"
#include "pool/service/service-private.h"

#define RUNNING_MAX 8

/* A server's prefetches take at most this part of the pool's processes. */
#define SHARE_OF_POOL 16

/* One that takes longer is probably waiting, and no longer keeps others from starting. */
#define YOUNG_TIME SECOND

#define PASS_INTERVAL (200 * MSEC)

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
    for (PrefetchRank rank = 0; rank < RANKS; rank++)
        if (!list_empty(&q->services[rank]))
            task_run_next_turn(&q->pass);
}

static void enqueue(Prefetch *p, PrefetchRank rank) {
    PrefetchSchedule *own = &p->service->prefetches;
    PrefetchQueue *q = &p->service->services->prefetch_queue;

    p->rank = rank;
    list_append(&own->queued[rank], &p->node);
    if (!list_linked(&own->queue_nodes[rank]))
        list_append(&q->services[rank], &own->queue_nodes[rank]);
    prefetch_queue_wake(q);
}

void prefetch_queue_add(Prefetch *p, PrefetchRank rank) {
    if (!list_linked(&p->node) || (rank < p->rank && p->rank != RANK_HUNG))
        enqueue(p, rank);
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

/* The newest one goes, so that those of a server which is merely slow still come to an end. */
static bool make_room(PrefetchQueue *q, PrefetchSchedule *own) {
    Prefetch *newest = NULL;

    LIST_FOREACH(Prefetch, p, &own->running, node)
        if (prefetch_has_own_keys(p) && !p->is_borrowed &&
            process_has_overrun(p->worker->process, MEMBER_LIST_TIME))
            newest = p;
    if (!newest) {
        alarm_set(&q->next_pass, PASS_INTERVAL);
        return false;
    }
    prefetch_queue_note_end(newest);
    q->stop(newest);
    enqueue(newest, RANK_HUNG);
    return true;
}

/* The servers take turns. */
static Prefetch *take_next(PrefetchQueue *q, PrefetchRank rank) {
    for (List *node = q->services[rank].next, *next; node != &q->services[rank]; node = next) {
        PrefetchSchedule *own = CONTAINER_OF(node - rank, PrefetchSchedule, queue_nodes[0]);
        Prefetch *p = LIST_FIRST(&own->queued[rank], Prefetch, node);

        next = node->next;
        if (!p) {
            list_remove(node);
        } else if ((q->n_young < q->young_max || p->service->server.config.origin) &&
                   (!is_at_limit(p->service) || (rank != RANK_HUNG && make_room(q, own)))) {
            list_append(&q->services[rank], node);
            return p;
        }
    }
    return NULL;
}

static void pass(Task *task) {
    PrefetchQueue *q = CONTAINER_OF(task, PrefetchQueue, pass);
    Prefetch *p = NULL;

    for (PrefetchRank rank = 0; !p && rank < RANKS; rank++)
        p = take_next(q, rank);
    if (!p)
        return;
    q->start(p);
    prefetch_queue_wake(q);
}

static void on_next_pass(Alarm *alarm) {
    prefetch_queue_wake(CONTAINER_OF(alarm, PrefetchQueue, next_pass));
}

int prefetch_queue_init(PrefetchQueue *q, void (*start)(Prefetch *p), void (*stop)(Prefetch *p)) {
    *q = (PrefetchQueue){.young_max = 2 * (int)host_count_cpus(), .start = start, .stop = stop};
    for (PrefetchRank rank = 0; rank < RANKS; rank++)
        list_init(&q->services[rank]);
    task_init(&q->pass, pass);
    return timer_queue_init(&q->young, YOUNG_TIME, on_grown)
               ?: alarm_init(&q->next_pass, on_next_pass);
}

void prefetch_queue_clear(PrefetchQueue *q) {
    if (q->pass.run)
        task_cancel(&q->pass);
    alarm_clear(&q->next_pass);
    timer_queue_clear(&q->young);
    timer_queue_clear(&q->over);
    table_clear(&q->by_key);
}
