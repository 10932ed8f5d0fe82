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

/*
 * What the default for maxProcesses allows for each. That is less memory than most servers take,
 * since the memory watch holds the larger ones in check. A Node server in a sandbox has 15 tasks.
 */
#define MEMORY_FOR_EACH (8 * MIB)
#define TASKS_FOR_EACH 16
#define DESCRIPTORS_FOR_EACH 6
#define DESCRIPTORS_OF_POOL 64
#define DEFAULT_PROCESSES_MIN 16
#define DEFAULT_PROCESSES_MAX 65536

/* Half of a smaller pool would be too little for one server. */
#define SERVERS_SHARE_MIN 64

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
    *l =
        (Launcher){.keeper_path = keeper_path, .slots.max = 1, .max_starts = 1, .max_of_server = 1};
    list_init(&l->servers);
    list_init(&l->queue);
    list_init(&l->idle);
    list_init(&l->layers);
    task_init(&l->pass, launcher_pass);
    task_init(&l->kill_orphans, kill_orphans);
    if ((r = alarm_init(&l->retry, launcher_on_retry)) < 0 ||
        (r = memory_watch_init(&l->memory)) < 0 ||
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
    alarm_clear(&l->memory.poll);
    timer_queue_clear(&l->silent);
    timer_queue_clear(&l->booting);
    timer_queue_clear(&l->booting_spares);
    table_clear(&l->keepers);
    buffer_clear(&l->other_children);
    free(l->keeper_path);
    free(l);
}

static unsigned count_processes_that_fit(Launcher *l) {
    uint64_t by_memory = launcher_memory(l)->total / MEMORY_FOR_EACH,
             by_tasks = host_tasks_max() / TASKS_FOR_EACH, descriptors = host_descriptors_max(),
             by_descriptors =
                 (descriptors - MIN(descriptors, DESCRIPTORS_OF_POOL)) / DESCRIPTORS_FOR_EACH;
    uint64_t count = MIN(by_memory, by_tasks);

    count = MIN(count, by_descriptors);
    count = MAX(count, DEFAULT_PROCESSES_MIN);
    return (unsigned)MIN(count, DEFAULT_PROCESSES_MAX);
}

void launcher_set_limits(Launcher *l, unsigned max_processes, unsigned max_starts,
                         size_t n_servers) {
    int max = (int)(max_processes ?: count_processes_that_fit(l));
    int share = MAX(max / 2, SERVERS_SHARE_MIN);

    l->slots.max = max;
    l->max_starts = (int)max_starts;
    /* So that a server whose calls all hang leaves room for the others. */
    l->max_of_server = n_servers > 1 ? MIN(share, max) : max;
    LIST_FOREACH(ServerProcesses, server, &l->servers, node)
        server_processes_configure(server);
    launcher_schedule(l);
}

const Slots *launcher_slots(const Launcher *l) {
    return &l->slots;
}
