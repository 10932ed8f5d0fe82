#include "keeper/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define REMOVAL_TRIES 100
#define REMOVAL_INTERVAL (10 * MSEC)

static bool set(int dir, const char *file, uint64_t value) {
    AUTO_CLOSE int fd = openat(dir, file, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && dprintf(fd, "%" PRIu64, value) > 0;
}

/* The kernel may have no swap accounting. */
static bool set_limits(int dir, const KeeperOrders *orders) {
    return set(dir, "memory.max", orders->memory_max) && set(dir, "memory.oom.group", 1) &&
           (set(dir, "memory.swap.max", 0) || errno == ENOENT) &&
           set(dir, "pids.max", orders->tasks_max);
}

Cgroup cgroup_make(const KeeperOrders *orders) {
    Cgroup c = {-1, -1};

    if (!orders->cgroup)
        return c;

    AUTO_CLOSE int dir = mkdir(orders->cgroup, 0755) == 0 || errno == EEXIST
                             ? open(orders->cgroup, O_PATH | O_CLOEXEC)
                             : -1;
    if (dir >= 0 && set_limits(dir, orders) &&
        (c.procs = openat(dir, "cgroup.procs", O_WRONLY | O_CLOEXEC)) >= 0 &&
        (c.events = openat(dir, "memory.events", O_RDONLY | O_CLOEXEC)) >= 0)
        return c;
    fprintf(stderr, "%s: %s; its keeper watches its memory instead\n", orders->cgroup,
            strerror(errno));
    cgroup_close(&c);
    return c;
}

void cgroup_close(Cgroup *c) {
    fd_close(&c->procs);
    fd_close(&c->events);
}

/* Retries, since the pool may need a moment to kill what a killed keeper has left in the cgroup. */
void cgroup_remove(const KeeperOrders *orders) {
    for (int i = 0; orders->cgroup && i < REMOVAL_TRIES; i++) {
        if (rmdir(orders->cgroup) == 0 || errno != EBUSY)
            return;
        usleep(REMOVAL_INTERVAL);
    }
}

/* "oom" counts only this cgroup's own limit, while "oom_kill" also counts host-wide OOM kills. */
bool cgroup_has_run_out_of_memory(const Cgroup *c) {
    char text[512] = "";

    return c->events >= 0 && pread(c->events, text, sizeof text - 1, 0) > 0 &&
           !strstr(text, "\noom 0\n") && !strstr(text, "\noom_kill 0\n");
}
