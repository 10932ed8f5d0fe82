#include "pool/pool.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/daemon.h"
#include "base/path.h"
#include "base/process-tree.h"
#include "pool/ask.h"
#include "pool/call.h"
#include "pool/front-link.h"
#include "pool/server.h"
#include "protocol/keeper-link.h"

/* How long a process that has closed a pipe gets to exit, so that we can tell its status. */
#define SILENT_GRACE (500 * MSEC)

/* A line that looks like a broken reply may be a log of the reply that comes next. */
#define DOOM_GRACE (500 * MSEC)

/* Clients open their GET stream just as the server begins to ask them things. */
#define ASK_HOLD SECOND

#define LAST_MESSAGES_TIME (5 * SECOND)

Server *pool_find_server(Pool *pool, Slice name) {
    for (size_t i = 0; i < pool->n_servers; i++)
        if (slice_is(name, pool->servers[i].config->name))
            return &pool->servers[i];
    return NULL;
}

static bool is_keeper(pid_t child, const char *name, void *userdata) {
    return TABLE_FIND(&((Pool *)userdata)->keepers, child, Process, keeper);
}

void pool_trim_leftovers(Pool *pool) {
    backlog_trim(&pool->leftovers, terms_memory_budget(&pool->terms) / 4);
}

void pool_exit_if_done(Pool *pool) {
    siginfo_t info;

    if (pool->stopping && (!pool->stop_deadline.set || !front_link_any_has_output(pool)) &&
        waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
        loop_exit(0);
}

static void pool_on_stop_deadline(Alarm *alarm) {
    pool_exit_if_done(CONTAINER_OF(alarm, Pool, stop_deadline));
}

/* What a killed keeper leaves behind becomes ours. Each of those that ends brings us here again. */
static void pool_sweep(Task *task) {
    process_tree_signal(SIGKILL, is_keeper, CONTAINER_OF(task, Pool, sweep));
}

static int pool_on_child(sd_event_source *source, const struct signalfd_siginfo *info,
                         void *userdata) {
    Pool *pool = userdata;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        Process *process = TABLE_FIND(&pool->keepers, pid, Process, keeper);

        if (!process || WIFSIGNALED(status))
            task_run_next_turn(&pool->sweep);
        if (process)
            process_reaped(process, status);
    }
    pool_exit_if_done(pool);
    return 0;
}

static int pool_on_stop(sd_event_source *source, const struct signalfd_siginfo *info,
                        void *userdata) {
    Pool *pool = userdata;

    pool->stopping = true;
    alarm_set(&pool->stop_deadline, LAST_MESSAGES_TIME);
    daemon_report_stopping();
    listener_free(&pool->listener);
    for (size_t i = 0; i < pool->n_servers; i++)
        server_stop(&pool->servers[i], "Connection closed: " POOL_STOPPING);
    pool_exit_if_done(pool);
    return 0;
}

static int pool_set_up(Pool *pool) {
    int r;

    /* Servers run as our user. This keeps them out of our memory, and so out of each other's. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -errno;
    if ((r = loop_on_signal(SIGCHLD, pool_on_child, pool)) < 0 ||
        (r = alarm_init(&pool->stop_deadline, pool_on_stop_deadline)) < 0 ||
        (r = launcher_init(&pool->launcher, pool->config->max_processes)) < 0 ||
        (r = timer_queue_init(&pool->silent_processes, SILENT_GRACE, process_on_silence)) < 0 ||
        (r = timer_queue_init(&pool->doomed_calls, DOOM_GRACE, call_on_timeout)) < 0 ||
        (r = timer_queue_init(&pool->held_asks, ASK_HOLD, ask_on_timeout)) < 0)
        return r;

    if (!(pool->servers = calloc(pool->config->n_servers + 1, sizeof *pool->servers)))
        return -ENOMEM;
    for (size_t i = 0; i < pool->config->n_servers && r >= 0; i++)
        r = server_init(&pool->servers[pool->n_servers++], pool, &pool->config->servers[i]);
    return r;
}

static void pool_clear(Pool *pool) {
    listener_free(&pool->listener);
    front_link_close_all(pool);
    for (size_t i = 0; i < pool->n_servers; i++)
        server_clear(&pool->servers[i]);
    free(pool->servers);
    free(pool->keeper_path);
    table_clear(&pool->sessions);
    table_clear(&pool->keepers);
    launcher_clear(&pool->launcher);
    timer_queue_clear(&pool->silent_processes);
    timer_queue_clear(&pool->doomed_calls);
    timer_queue_clear(&pool->held_asks);
    alarm_clear(&pool->stop_deadline);
    task_cancel(&pool->sweep);
    loop_close();
}

int pool_run(const PoolConfig *config) {
    CLEANUP(pool_clear) Pool pool = {.config = config};

    list_init(&pool.links);
    backlog_init(&pool.leftovers, NULL);
    task_init(&pool.sweep, pool_sweep);
    if (path_find_program(KEEPER_PROGRAM, &pool.keeper_path) < 0 ||
        daemon_open(pool_on_stop, &pool) < 0)
        return EXIT_FAILURE;

    int r = pool_set_up(&pool);
    if (r < 0)
        log_errno(r, "cannot set up the pool");
    if (r < 0 || listener_new(front_link_accept, &pool, &pool.listener) < 0)
        return EXIT_FAILURE;
    return daemon_run();
}
