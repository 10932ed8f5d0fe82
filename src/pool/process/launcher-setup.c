/* Creates and frees the launcher, and reaps the pool's children. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/process-tree.h"
#include "pool/process/process-private.h"

/* How long a process that has closed a pipe gets to exit, so that we can tell its status. */
#define SILENT_GRACE (500 * MSEC)

/* The longest that a start holds a maxStarts slot. A spare never reports that it is ready. */
#define BOOT_TIME (2 * SECOND)
#define SPARE_BOOT_TIME (500 * MSEC)

static pid_t *find_other_child(const Launcher *l, pid_t pid) {
    pid_t *all = (pid_t *)l->other_children.data;

    for (size_t i = 0; i < l->other_children.size / sizeof *all; i++)
        if (all[i] == pid)
            return &all[i];
    return NULL;
}

int launcher_track_child(Launcher *l, pid_t pid) {
    pid_t *vacant = find_other_child(l, 0);

    if (vacant)
        *vacant = pid;
    else
        buffer_append(&l->other_children, (Slice){(char *)&pid, sizeof pid});
    return find_other_child(l, pid) ? 0 : -ENOMEM;
}

static bool is_keeper(pid_t child, const char *name, void *launcher) {
    return TABLE_FIND(&((Launcher *)launcher)->keepers, child, Process, keeper) ||
           find_other_child(launcher, child);
}

/* A killed keeper's descendants are reparented to us. Each of their exits runs this again. */
static void kill_orphans(Task *task) {
    process_tree_signal(SIGKILL, is_keeper, CONTAINER_OF(task, Launcher, kill_orphans));
}

void launcher_reap(Launcher *l) {
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        Process *process = TABLE_FIND(&l->keepers, pid, Process, keeper);
        pid_t *child = find_other_child(l, pid);

        if (child)
            *child = 0;
        if (!process || WIFSIGNALED(status))
            task_run_next_turn(&l->kill_orphans);
        if (process)
            process_reaped(process, status);
    }
}

static void launcher_on_retry(Alarm *alarm) {
    launcher_schedule(CONTAINER_OF(alarm, Launcher, retry));
}

int launcher_new(char *keeper_path, Launcher **launcher) {
    CLEANUP(launcher_free) Launcher *l = malloc(sizeof *l);
    int r;

    if (!l) {
        free(keeper_path);
        return -ENOMEM;
    }
    /* Until there is a configuration, there can only be a probe. */
    *l = (Launcher){.keeper_path = keeper_path, .slots.max = 1, .max_starts = 1};
    list_init(&l->servers);
    list_init(&l->queue);
    list_init(&l->idle);
    list_init(&l->layers);
    task_init(&l->pass, launcher_pass);
    task_init(&l->kill_orphans, kill_orphans);
    if ((r = alarm_init(&l->retry, launcher_on_retry)) < 0 ||
        (r = timer_queue_init(&l->silent, SILENT_GRACE, process_on_silence)) < 0 ||
        (r = timer_queue_init(&l->booting, BOOT_TIME, process_on_booted)) < 0 ||
        (r = timer_queue_init(&l->booting_spares, SPARE_BOOT_TIME, spares_on_booted)) < 0)
        return r;
    *launcher = TAKE_PTR(l);
    return 0;
}

void launcher_free(Launcher **launcher) {
    Launcher *l = TAKE_PTR(*launcher);

    if (!l)
        return;
    task_cancel(&l->pass);
    task_cancel(&l->kill_orphans);
    alarm_clear(&l->retry);
    timer_queue_clear(&l->silent);
    timer_queue_clear(&l->booting);
    timer_queue_clear(&l->booting_spares);
    table_clear(&l->keepers);
    buffer_clear(&l->other_children);
    free(l->keeper_path);
    free(l);
}

void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts) {
    l->slots.max = (int)max_processes;
    l->max_starts = (int)max_starts;
    launcher_schedule(l);
}

const Slots *launcher_slots(const Launcher *l) {
    return &l->slots;
}
