/*
 * Keeps a reserve of the host's or the unit's memory free, by stopping idle processes before the
 * kernel would kill busy ones. Other programs take memory too, so it is polled: the less is left,
 * the more often.
 */
#include "lib/base/process-tree.h"
#include "pool/process/process-private.h"

#define RESERVE_MAX (1024 * MIB)

/* About as fast as one process can touch new memory. In bytes a second. */
#define FILL_RATE (2048.0 * MIB)
#define INTERVAL_MIN (100 * MSEC)
#define INTERVAL_MAX (2 * SECOND)
#define READING_HOLDS (10 * MSEC)

/* What a process that has just been launched is expected to grow to. */
#define START_SIZE (32 * MIB)

/* Bounds the reading of /proc in one turn, and counts a process that cannot be measured. */
#define EVICTIONS_AT_ONCE 64
#define EVICTED_SIZE_MIN MIB

static uint64_t reserve_of(const HostMemory *m) {
    return MIN(m->total / 8, RESERVE_MAX);
}

const HostMemory *launcher_memory(Launcher *l) {
    MemoryWatch *w = &l->memory;

    if (w->read_at == 0 || clock_now() - w->read_at >= READING_HOLDS) {
        w->reading = host_memory_read();
        w->read_at = clock_now();
    }
    return &w->reading;
}

static uint64_t expected_growth(const Launcher *l) {
    return (uint64_t)(l->slots.load.booting + l->slots.load.booting_spares) * START_SIZE;
}

/* A pool with no process always gets one: it could do nothing to make room. */
bool memory_watch_admits_start(Launcher *l) {
    const HostMemory *m = launcher_memory(l);

    return l->slots.load.used == 0 || m->available >= reserve_of(m) / 2 + expected_growth(l);
}

bool memory_watch_admits_spare(Launcher *l) {
    const HostMemory *m = launcher_memory(l);

    return m->available >= 2 * reserve_of(m) + expected_growth(l);
}

static void make_room(Launcher *l, uint64_t wanted) {
    Process *idle;

    for (int i = 0;
         i < EVICTIONS_AT_ONCE && l->memory.being_freed < wanted && (idle = launcher_find_idle(l));
         i++) {
        uint64_t size = process_tree_private_memory((pid_t)idle->keeper.key);

        idle->evicted_size = MAX(size, EVICTED_SIZE_MIN);
        l->memory.being_freed += idle->evicted_size;
        launcher_evict(idle, "memory is short");
    }
}

static void on_poll(Alarm *alarm) {
    Launcher *l = CONTAINER_OF(alarm, Launcher, memory.poll);
    HostMemory m = *launcher_memory(l);
    uint64_t reserve = reserve_of(&m);
    double interval = (double)(m.available - MIN(m.available, reserve)) / FILL_RATE * SECOND;

    if (m.available < reserve)
        make_room(l, reserve - m.available);
    if (l->slots.load.used > 0)
        alarm_set(alarm,
                  interval > INTERVAL_MAX ? INTERVAL_MAX : MAX((usec_t)interval, INTERVAL_MIN));
}

int memory_watch_init(MemoryWatch *w) {
    return alarm_init(&w->poll, on_poll);
}

void memory_watch_begin(MemoryWatch *w) {
    if (!w->poll.set)
        alarm_set(&w->poll, INTERVAL_MIN);
}
