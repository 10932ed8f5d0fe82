/*
 * mcp-relay-keeper: runs one server, and outlives every process that comes from it.
 *
 * It is a subreaper, so no descendant can leave its tree, and it has no children left exactly when
 * the tree is empty. It keeps no copy of the server's pipes.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/process-tree.h"
#include "base/spawn.h"
#include "base/strv.h"
#include "base/text.h"
#include "protocol/keeper-link.h"

#define PID_LIMIT (1 << 22)
#define ORDERS_MAX (16 * MIB)

/* A process may fork between our look at the tree and the signal, so the last step repeats. */
#define KILL_INTERVAL (50 * MSEC)

typedef enum Stage { STAGE_RUNNING, STAGE_INPUT_CLOSED, STAGE_TERMINATED } Stage;

typedef struct Keeper {
    pid_t server; /* 0 once it has been reaped */
    int signals;
    Stage stage;
    unsigned idle_kills; /* that found nobody, although we still had a child */
    usec_t stop_timeout, deadline;
} Keeper;

static void report(KeeperEvent event, int value) {
    KeeperReport r = {event, value};

    /* A pool that no longer listens has asked us to stop, which the loop will see. */
    (void)send(KEEPER_LIFELINE_FD, &r, sizeof r, MSG_NOSIGNAL);
}

static int open_signals(void) {
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigaddset(&mask, SIGTERM);
    sigaddset(&mask, SIGINT);
    sigaddset(&mask, SIGHUP);
    return sigprocmask(SIG_BLOCK, &mask, NULL) < 0 ? -1 : signalfd(-1, &mask, SFD_CLOEXEC);
}

static pid_t start_server(const KeeperOrders *orders) {
    const char *search_path = strv_env_get(orders->env, SLICE("PATH"));
    AUTO_FREE char *path = NULL;

    if (orders->cwd && chdir(orders->cwd) < 0) {
        report(KEEPER_BAD_FOLDER, errno);
        return -1;
    }

    pid_t pid = path_find_command(orders->argv[0], search_path, NULL, &path);
    if (pid == 0)
        pid = spawn(&(Spawn){
            .path = path,
            .argv = orders->argv,
            .env = orders->env,
            .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
            .n_fds = 3,
            .orphan_signal = SIGKILL,
            .usual_fd_limit = true,
        });
    report(pid < 0 ? KEEPER_BAD_COMMAND : KEEPER_STARTED, abs(pid));
    return pid;
}

static int keeper_start(Keeper *k) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    AUTO_BUFFER Buffer text = {0};

    if (buffer_read_fd(&text, KEEPER_ORDERS_FD, ORDERS_MAX) < 0 ||
        keeper_orders_parse(buffer_slice(&text), &orders) < 0) {
        fputs(KEEPER_PROGRAM " is started by mcp-relay-pool, not by hand\n", stderr);
        return -1;
    }
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (k->signals = open_signals()) < 0) {
        report(KEEPER_BAD_COMMAND, errno);
        return -1;
    }

    k->stop_timeout = orders.stop_timeout;
    k->server = start_server(&orders);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    close(KEEPER_ORDERS_FD);
    return k->server;
}

/* The pool closes the server's input when it closes the lifeline, or hears of an exit. */
static void keeper_begin_stop(Keeper *k) {
    if (k->stage != STAGE_RUNNING)
        return;
    k->stage = STAGE_INPUT_CLOSED;
    k->deadline = clock_now() + k->stop_timeout;
}

/*
 * With ProtectProc=, /proc does not list a process that is not dumpable, such as ssh-agent. Sooner
 * or later each is our own child, and so its pid cannot go to another until we reap it.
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

    /* Not every kernel has that list. Asking about each pid in turn takes a second or less. */
    for (pid = 2; pid < PID_LIMIT; pid++)
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0)
            kill((pid_t)pid, SIGKILL);
}

static void keeper_escalate(Keeper *k) {
    if (k->stage == STAGE_INPUT_CLOSED) {
        process_tree_signal(SIGTERM, NULL, NULL);
        process_tree_signal(SIGCONT, NULL, NULL);
        k->stage = STAGE_TERMINATED;
        k->deadline = clock_now() + k->stop_timeout;
        return;
    }

    /* The group needs no look at /proc, and cannot be outrun by forking. */
    if (k->server > 0)
        kill(-k->server, SIGKILL);
    if (process_tree_signal(SIGKILL, NULL, NULL) == 0 && k->idle_kills++ > 0)
        kill_hidden_children();
    k->deadline = clock_now() + KILL_INTERVAL;
}

/* Says whether any child is left. */
static bool keeper_reap(Keeper *k) {
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == k->server) {
            k->server = 0;
            report(KEEPER_EXITED, status);
            keeper_begin_stop(k);
        }
    return pid == 0;
}

static void keeper_wait(Keeper *k) {
    bool running = k->stage == STAGE_RUNNING;
    struct pollfd fds[] = {
        {.fd = k->signals, .events = POLLIN},
        {.fd = running ? KEEPER_LIFELINE_FD : -1, .events = POLLIN},
    };
    struct signalfd_siginfo info;

    poll(fds, ELEMENTSOF(fds), running ? -1 : clock_msec_until(k->deadline));
    if (fds[1].revents ||
        (fds[0].revents && read(k->signals, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD))
        keeper_begin_stop(k);
    if (!running && clock_now() >= k->deadline)
        keeper_escalate(k);
}

int main(void) {
    Keeper k = {0};

    if (keeper_start(&k) < 0)
        return EXIT_FAILURE;
    while (keeper_reap(&k))
        keeper_wait(&k);
    return EXIT_SUCCESS;
}
