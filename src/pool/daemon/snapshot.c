#include "pool/daemon/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "lib/base/channel.h"
#include "lib/base/clock.h"
#include "pool/service/worker.h"

/* After this, a process is frozen mid-call, which leaves its files as a power cut would. */
#define CALLS_TIME (5 * SECOND)
#define FREEZE_TIME (60 * SECOND)
#define LOOK_INTERVAL (5 * MSEC)

/* Returns true if the process cannot write. A stopping one cannot be frozen, and is waited for. */
static bool freeze(Process *p, bool is_overdue) {
    Worker *w = worker_of_process(p);
    Backend *b = w ? translator_backend(worker_translator(w)) : NULL;

    if (b)
        backend_suspend(b, true);
    if (process_is_queued(p))
        return true;
    if (!b || is_overdue || backend_count_running(b) == 0)
        process_freeze(p, true);
    return !process_is_stopping(p) && process_is_frozen(p);
}

static void release(PoolDaemon *d) {
    Snapshot *snapshot = &d->pool.snapshot;

    for (Service *s = NULL; snapshot->is_active && (s = services_next(d->services, s));)
        for (Process *p = NULL; (p = server_processes_next(service_processes(s), p));) {
            process_freeze(p, false);
            if (worker_of_process(p))
                backend_suspend(translator_backend(worker_translator(worker_of_process(p))), false);
        }
    if (snapshot->is_active)
        launcher_wake(d->launcher);
    free(snapshot->server);
    free(snapshot->person);
    *snapshot = (Snapshot){0};
    alarm_cancel(&d->snapshots.look);
    channel_close(&d->snapshots.lease);
    if (d->snapshots.call) {
        jtree_put_bytes(d->snapshots.reply, "error",
                        SLICE("a server's processes cannot be stopped"));
        control_finish(TAKE_PTR(d->snapshots.call));
    }
}

static bool freeze_all(PoolDaemon *d) {
    bool is_overdue = clock_now() - d->snapshots.began >= CALLS_TIME, is_frozen_now = true;

    for (Service *s = NULL; (s = services_next(d->services, s));)
        for (Process *p = NULL; (p = server_processes_next(service_processes(s), p));)
            if (process_is_in_snapshot(p))
                is_frozen_now &= freeze(p, is_overdue);
    if (!is_frozen_now)
        alarm_set(&d->snapshots.look, LOOK_INTERVAL);
    return is_frozen_now;
}

static void on_look(Alarm *alarm) {
    PoolDaemon *d = CONTAINER_OF(alarm, PoolDaemon, snapshots.look);

    if (freeze_all(d))
        control_finish(TAKE_PTR(d->snapshots.call));
    else if (clock_now() - d->snapshots.began >= FREEZE_TIME)
        release(d);
}

static void on_lease_data(Channel *c, Slice bytes) {
}

static void on_lease_closed(Channel *c, int error) {
    release(CONTAINER_OF(c, PoolDaemon, snapshots.lease));
}

static const ChannelOps lease_ops = {.received = on_lease_data, .closed = on_lease_closed};

int snapshots_init(PoolDaemon *d) {
    channel_init(&d->snapshots.lease, &lease_ops);
    return alarm_init(&d->snapshots.look, on_look);
}

void snapshots_clear(PoolDaemon *d) {
    if (d->snapshots.look.source)
        release(d);
    alarm_clear(&d->snapshots.look);
}

const char *snapshot_command(void *daemon, json_object *request, json_object *reply,
                             ControlCall *call) {
    Slice server = jtree_get_bytes(request, "server"), person = jtree_get_bytes(request, "person");
    AUTO_CLOSE int lease = control_take_descriptor(call);
    PoolDaemon *d = daemon;
    Snapshot *snapshot = &d->pool.snapshot;

    /* The previous snapshot's pipe may have been closed in this very turn of the loop. */
    if (snapshot->is_active &&
        poll(&(struct pollfd){d->snapshots.lease.watch.fd, POLLIN}, 1, 0) > 0)
        release(d);
    if (snapshot->is_active)
        return jtree_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    *snapshot = (Snapshot){true, server.data ? slice_dup(server) : NULL,
                           person.data ? slice_dup(person) : NULL};
    channel_init(&d->snapshots.lease, &lease_ops);

    int r = !server.data != !snapshot->server || !person.data != !snapshot->person ? -ENOMEM
            : fcntl(lease, F_SETFL, O_NONBLOCK) < 0
                ? -errno
                : channel_open(&d->snapshots.lease, fd_take(&lease));
    if (r < 0) {
        release(d);
        return strerror(-r);
    }
    d->snapshots.began = clock_now();
    if (!freeze_all(d)) {
        d->snapshots.call = call;
        d->snapshots.reply = reply;
        control_defer(call);
    }
    return NULL;
}
