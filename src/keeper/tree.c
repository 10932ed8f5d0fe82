#include "keeper/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "keeper/lifeline.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/process-tree.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#define PID_LIMIT (1 << 22)

/* A process may fork between our scan of the tree and the signal, so SIGKILL is repeated. */
#define KILL_INTERVAL (50 * MSEC)

#define FREEZE_ROUNDS_MAX 500
#define FREEZE_INTERVAL (2 * MSEC)
#define MEMORY_INTERVAL (200 * MSEC)

#define STOP_COMMAND_TIME (30 * SECOND)

typedef enum TreeState { TREE_RUNNING, TREE_INPUT_CLOSED, TREE_TERMINATED } TreeState;

typedef struct Keeper {
    const KeeperOrders *orders;
    const Cgroup *cgroup;
    pid_t server; /* or the stop command; 0 once it has been reaped */
    int status;
    bool cleaning_up, is_frozen;
    int signals;
    TreeState state;
    unsigned idle_kills; /* SIGKILL rounds that found no process, though we still had a child */
    usec_t deadline, next_memory_check;
} Keeper;

/* RLIMIT_NPROC is set only in a sandbox, whose user namespace has its own count of tasks. */
static pid_t start(const Keeper *k, char **argv, int input, int output, int errors) {
    const KeeperOrders *orders = k->orders;
    AUTO_FREE char *path = NULL;

    return path_find_command(argv[0], strv_env_get(orders->env, SLICE("PATH")), NULL, &path)
               ?: spawn(&(Spawn){
                      .path = path,
                      .argv = argv,
                      .env = orders->env,
                      .fds = {input, output, errors, KEEPER_SOCKET_FD},
                      .n_fds = argv == orders->argv && orders->passes_socket ? 4 : 3,
                      .orphan_signal = SIGKILL,
                      .cgroup_procs = MAX(k->cgroup->procs, 0),
                      .tasks_max = orders->sandbox.scratch ? orders->tasks_max : 0,
                      .usual_fd_limit = true,
                  });
}

static int keeper_start_server(Keeper *k) {
    const KeeperOrders *orders = k->orders;

    if (orders->tmp && mkdir(orders->tmp, 0700) < 0) {
        lifeline_report(KEEPER_BAD_TMP, errno);
        return -1;
    }

    /* In a directory that the server shares with people, its files must be group-writable too. */
    mode_t mask = umask(0);
    umask(orders->sandbox.write && (mask & S_IRGRP) ? mask & ~(mode_t)S_IRWXG : mask);
    k->server = start(k, orders->argv, STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
    if (k->server > 0 && orders->sandbox.scratch)
        lifeline_set_server_pid(k->server);
    lifeline_report(k->server < 0 ? KEEPER_BAD_COMMAND : KEEPER_STARTED, abs(k->server));
    if (k->server < 0 && orders->tmp)
        rmdir(orders->tmp);
    return k->server;
}

static int keeper_begin(Keeper *k) {
    if (k->orders->cwd && chdir(k->orders->cwd) < 0 && k->orders->argv) {
        lifeline_report(KEEPER_BAD_DIR, errno);
        return -1;
    }

    int r = k->orders->argv ? keeper_start_server(k) : 0;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(KEEPER_ORDERS_FD);
    if (k->orders->passes_socket)
        close(KEEPER_SOCKET_FD);
    return r;
}

static void keeper_freeze(Keeper *k, bool frozen) {
    if (!frozen && k->is_frozen)
        process_tree_signal(SIGCONT, NULL, NULL);
    /*
     * A process that forks before its signal arrives is caught in the next round. We give up on one
     * that cannot be stopped: a backup checks for itself whether a directory has changed.
     */
    for (int round = 0; frozen && round < FREEZE_ROUNDS_MAX && !process_tree_is_stopped();
         round++) {
        process_tree_signal(SIGSTOP, NULL, NULL);
        usleep(FREEZE_INTERVAL);
    }
    if ((k->is_frozen = frozen))
        lifeline_report(KEEPER_FROZEN, 0);
}

/* Returns false when the lifeline has closed. */
static bool keeper_take_command(Keeper *k) {
    char command;

    if (recv(KEEPER_LIFELINE_FD, &command, 1, 0) != 1)
        return false;
    if (command == KEEPER_KILL) {
        k->state = TREE_TERMINATED;
        k->deadline = 0;
    } else
        keeper_freeze(k, command == KEEPER_FREEZE);
    return true;
}

/* The pool closes the server's input when it closes the lifeline, or learns of an exit. */
static void keeper_begin_stop(Keeper *k) {
    if (k->state != TREE_RUNNING)
        return;
    keeper_freeze(k, false);
    k->state = TREE_INPUT_CLOSED;
    k->deadline = clock_now() + k->orders->stop_timeout;
}

/*
 * With ProtectProc=, /proc does not list a process that is not dumpable, such as ssh-agent. Sooner
 * or later each becomes our own child, so its pid cannot be reused until we reap it.
 */
static void kill_hidden_children(void) {
    AUTO_CLOSE int fd = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER Buffer list = {0};
    siginfo_t info;
    uint64_t pid;

    if (fd >= 0 && buffer_read_fd(&list, fd, MIB) == 0) {
        for (Slice rest = buffer_slice(&list), word; slice_split(&rest, ' ', &word);)
            if (decimal_parse(word, &pid))
                kill((pid_t)pid, SIGKILL);
        return;
    }

    /* Not every kernel has that list. Trying every pid in turn takes a second or less. */
    for (pid = 2; pid < PID_LIMIT; pid++)
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
            kill((pid_t)pid, SIGKILL);
}

static void keeper_escalate(Keeper *k) {
    if (k->state == TREE_INPUT_CLOSED) {
        process_tree_signal(SIGTERM, NULL, NULL);
        process_tree_signal(SIGCONT, NULL, NULL);
        k->state = TREE_TERMINATED;
        k->deadline = clock_now() + k->orders->stop_timeout;
        return;
    }

    /* Killing the process group needs no scan of /proc, and cannot be outrun by forking. */
    if (k->server > 0)
        kill(-k->server, SIGKILL);
    if (process_tree_signal(SIGKILL, NULL, NULL) == 0 && k->idle_kills++ > 0)
        kill_hidden_children();
    k->deadline = clock_now() + KILL_INTERVAL;
}

/* Returns true if any child is left. */
static bool keeper_reap(Keeper *k) {
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == k->server) {
            k->server = 0;
            k->status = status;
            if (k->cleaning_up)
                k->deadline = 0;
            else
                lifeline_report(cgroup_has_run_out_of_memory(k->cgroup) ? KEEPER_OVER_MEMORY
                                                                        : KEEPER_EXITED,
                                status);
            keeper_begin_stop(k);
        }
    return pid == 0;
}

static void keeper_check_memory(Keeper *k) {
    k->next_memory_check = clock_now() + MEMORY_INTERVAL;
    if (!process_tree_exceeds(k->orders->memory_max))
        return;
    if (k->state == TREE_RUNNING)
        lifeline_report(KEEPER_OVER_MEMORY, 0);
    k->state = TREE_TERMINATED;
    k->deadline = 0;
}

static void keeper_wait(Keeper *k) {
    bool running = k->state == TREE_RUNNING;
    struct pollfd fds[] = {
        {.fd = k->signals, .events = POLLIN},
        {.fd = running ? KEEPER_LIFELINE_FD : -1, .events = POLLIN},
    };
    struct signalfd_siginfo info;
    bool watches = k->orders->memory_max > 0 && k->cgroup->procs < 0;
    usec_t wake = running   ? k->next_memory_check
                  : watches ? MIN(k->deadline, k->next_memory_check)
                            : k->deadline;

    poll(fds, ELEMENTSOF(fds), running && !watches ? -1 : clock_msec_until(wake));
    if (watches && clock_now() >= k->next_memory_check)
        keeper_check_memory(k);
    if ((fds[1].revents && !keeper_take_command(k)) ||
        (fds[0].revents && read(k->signals, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD))
        keeper_begin_stop(k);
    if (k->state != TREE_RUNNING && clock_now() >= k->deadline)
        keeper_escalate(k);
}

static void keeper_outlive_tree(Keeper *k) {
    while (keeper_reap(k))
        keeper_wait(k);
}

/* The command's output goes to a file: the pool may be gone, and a closed pipe would kill it. */
static void keeper_run_stop_command(Keeper *k) {
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    char said[1024];
    ExitText text;

    k->server = start(k, k->orders->stop_argv, -1, output, output);
    if (k->server < 0) {
        fprintf(stderr, "stopCommand cannot be run: %s\n", strerror(-k->server));
        return;
    }
    k->cleaning_up = true;
    k->state = TREE_INPUT_CLOSED;
    k->deadline = clock_now() + STOP_COMMAND_TIME;
    keeper_outlive_tree(k);

    ssize_t size = pread(output, said, sizeof said, 0);
    if (k->status != 0)
        fprintf(stderr, "stopCommand %s%s%.*s\n", exit_describe(k->status, &text),
                size > 0 ? ": " : "", (int)MAX(size, 0), said);
}

bool tree_keep(const KeeperOrders *orders, const Cgroup *cgroup, int signals) {
    Keeper k = {.orders = orders,
                .cgroup = cgroup,
                .signals = signals,
                .next_memory_check = clock_now() + MEMORY_INTERVAL};

    if (keeper_begin(&k) < 0)
        return false;
    keeper_outlive_tree(&k);
    if (orders->stop_argv)
        keeper_run_stop_command(&k);
    if (orders->tmp)
        path_remove_tree(orders->tmp);
    return true;
}
