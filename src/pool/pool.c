#include "pool/pool.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/daemon.h"
#include "base/path.h"
#include "base/process-tree.h"
#include "pool/ask.h"
#include "pool/call.h"
#include "pool/commands.h"
#include "pool/configure.h"
#include "pool/feed.h"
#include "pool/front-link.h"
#include "pool/handshake.h"
#include "pool/parking.h"
#include "pool/round.h"
#include "pool/server.h"
#include "protocol/link/keeper-link.h"

/* How long a process that has closed a pipe gets to exit, so that we can tell its status. */
#define SILENT_GRACE (500 * MSEC)

/* A line that looks like a broken reply may be a log of the reply that comes next. */
#define DOOM_GRACE (500 * MSEC)

/* Clients open their GET stream just as the server begins to ask them things. */
#define ASK_HOLD SECOND

/* The longest that a start holds one of the slots for starts. A spare never says that it is up. */
#define BOOT_TIME (2 * SECOND)
#define SPARE_BOOT_TIME (500 * MSEC)

#define HANDOVER_TIME (10 * SECOND)
#define RESTART_PATIENCE (30 * SECOND)
#define LAST_MESSAGES_TIME (5 * SECOND)

Server *pool_find_server(Pool *pool, Slice name) {
    LIST_FOREACH(Server, server, &pool->servers, node)
        if (!server->unlisted && slice_is(name, server->config->name))
            return server;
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
    pool_collect_servers(pool);
    pool_exit_if_done(pool);
    return 0;
}

static void pool_stop(Pool *pool) {
    if (pool->stopping)
        return;
    pool->stopping = true;
    alarm_set(&pool->stop_deadline, pool->restarting ? RESTART_PATIENCE : LAST_MESSAGES_TIME);
    alarm_cancel(&pool->restart);
    daemon_report_stopping();
    listener_free(&pool->listener);
    LIST_FOREACH(Server, server, &pool->servers, node)
        server_stop(server, "Connection closed: " POOL_STOPPING);
    pool_exit_if_done(pool);
}

static int pool_on_stop(sd_event_source *source, const struct signalfd_siginfo *info,
                        void *userdata) {
    pool_stop(userdata);
    return 0;
}

static void pool_on_restart(Alarm *alarm) {
    pool_stop(CONTAINER_OF(alarm, Pool, restart));
}

void pool_note_call_ended(Pool *pool) {
    if (--pool->n_calls == 0 && pool->restarting)
        alarm_set(&pool->restart, 0);
}

void pool_restart(Pool *pool) {
    if (pool->restarting)
        return;
    pool->restarting = true;
    alarm_set(&pool->restart, pool->n_calls > 0 ? RESTART_PATIENCE : 0);
}

static void pool_on_accepted(int fd, SocketRole role, void *pool) {
    if (role == SOCKET_SERVICE)
        front_link_accept(fd, pool);
    else
        control_accept(fd, role, pool_commands, pool);
}

static void pool_describe(Buffer *line, void *userdata) {
    const Pool *pool = userdata;
    unsigned n_servers = 0, n_failing = 0;

    LIST_FOREACH(Server, server, &pool->servers, node) {
        n_servers += !server->unlisted;
        n_failing += !server->unlisted && server_is_failing(server);
    }
    if (pool->configured)
        buffer_printf(line, "Servers: %u (%u failing), processes: %d of %d, sessions: %zu",
                      n_servers, n_failing, pool->launcher.slots.load.used,
                      pool->launcher.slots.max, pool->sessions.count);
    else
        buffer_printf(line, "Not serving: " POOL_UNCONFIGURED);
}

static const struct {
    size_t queue;
    usec_t duration;
    void (*expire)(Timer *timer);
} timers[] = {
    {offsetof(Pool, retired_sessions), 1, session_on_retired},
    {offsetof(Pool, retired_backends), 1, backend_on_retired},
    {offsetof(Pool, silent_processes), SILENT_GRACE, process_on_silence},
    {offsetof(Pool, booting_processes), BOOT_TIME, process_on_booted},
    {offsetof(Pool, booting_spares), SPARE_BOOT_TIME, spares_on_booted},
    {offsetof(Pool, handshakes), HANDSHAKE_TICK, handshake_on_tick},
    {offsetof(Pool, gathering_asks), PARKING_GATHER_TIME, parking_on_gathered},
    {offsetof(Pool, paused_rounds), ROUND_PAUSE, round_on_paused},
    {offsetof(Pool, paused_feeds), FEED_PAUSE, feed_on_paused},
    {offsetof(Pool, lingering_accounts), ACCOUNT_RATE_WINDOW, account_on_lingered},
    {offsetof(Pool, doomed_calls), DOOM_GRACE, call_on_timeout},
    {offsetof(Pool, held_asks), ASK_HOLD, ask_on_timeout},
};

static TimerQueue *queue_at(Pool *pool, size_t i) {
    return (TimerQueue *)((char *)pool + timers[i].queue);
}

static int pool_set_up(Pool *pool, const char *state_folder, PoolConfig *config) {
    uint32_t random;
    int r = 0;

    /* Servers run as our user. This keeps them out of our memory, and so out of each other's. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        getrandom(&random, sizeof random, 0) < 0)
        return -errno;
    pool->last_stream = (uint64_t)random << 12;

    for (size_t i = 0; r >= 0 && i < ELEMENTSOF(timers); i++)
        r = timer_queue_init(queue_at(pool, i), timers[i].duration, timers[i].expire);
    /* SIGURG is the unit's KillSignal=. */
    if (r < 0 || (r = loop_on_signal(SIGCHLD, pool_on_child, pool)) < 0 ||
        (r = loop_on_signal(SIGURG, pool_on_stop, pool)) < 0 ||
        (r = alarm_init(&pool->stop_deadline, pool_on_stop_deadline)) < 0 ||
        (r = alarm_init(&pool->restart, pool_on_restart)) < 0 ||
        (r = launcher_init(&pool->launcher)) < 0 || (r = replay_budget_init(&pool->replay)) < 0 ||
        (r = archive_open(&pool->archive, state_folder)) < 0)
        return r;
    pool->expect_files_until = config ? 0 : clock_now() + HANDOVER_TIME;
    return config ? pool_configure(pool, config) : 0;
}

static void pool_clear(Pool *pool) {
    listener_free(&pool->listener);
    front_link_close_all(pool);
    session_collect_spent(&pool->collect);
    task_cancel(&pool->collect);
    control_close_all();
    archive_close(&pool->archive);
    LIST_FOREACH(Server, server, &pool->servers, node)
        server_free(server);
    accounts_clear(&pool->accounts);
    for (size_t i = 0; i < ELEMENTSOF(timers); i++)
        timer_queue_clear(queue_at(pool, i));
    replay_budget_clear(&pool->replay);
    alarm_clear(&pool->restart);
    alarm_clear(&pool->stop_deadline);
    free(pool->keeper_path);
    table_clear(&pool->sessions);
    table_clear(&pool->keepers);
    launcher_clear(&pool->launcher);
    task_cancel(&pool->sweep);
    task_cancel(&pool->stalls.shed);
    loop_close();
}

int pool_run(const PoolOptions *options, const char *state_folder, PoolConfig *config) {
    CLEANUP(pool_clear) Pool pool = {.options = options, .terms.max_message_size = 32 * MIB};

    list_init(&pool.servers);
    list_init(&pool.links);
    accounts_init(&pool.accounts);
    backlog_init(&pool.leftovers, NULL);
    stalls_init(&pool.stalls);
    list_init(&pool.spent);
    task_init(&pool.collect, session_collect_spent);
    task_init(&pool.sweep, pool_sweep);
    if (path_find_program(KEEPER_PROGRAM, &pool.keeper_path) < 0 ||
        daemon_open(pool_on_stop, &pool) < 0)
        return EXIT_FAILURE;

    int r = pool_set_up(&pool, state_folder, config);
    if (r < 0)
        log_errno(r, "cannot set up the pool");
    if (r < 0 || listener_new(pool_on_accepted, &pool, &pool.listener) < 0)
        return EXIT_FAILURE;
    return daemon_run(pool_describe, &pool);
}
