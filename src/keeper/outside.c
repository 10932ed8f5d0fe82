#include "keeper/outside.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/path.h"
#include "keeper/bwrap.h"
#include "keeper/lifeline.h"
#include "sandbox/proxy.h"

/* Further connections wait to be accepted. */
#define PROXIES_MAX 128

typedef struct Outside {
    const KeeperOrders *orders;
    int signals, inside, listener;
    pid_t bwrap; /* 0 once it has been reaped */
    bool is_built, is_stopping;
    pid_t proxies[PROXIES_MAX];
    size_t n_proxies;
} Outside;

/* What an earlier sandbox has left there is not to be trusted. */
static bool make_scratch(const char *scratch) {
    AUTO_FREE char *tmp = path_join(scratch, SCRATCH_TMP), *home = path_join(scratch, SCRATCH_HOME);

    path_remove_tree(scratch);

    int r = !tmp || !home ? -ENOMEM : path_make_folders(tmp) ?: path_make_folders(home);
    if (r < 0)
        fprintf(stderr, "%s: %s\n", scratch, strerror(-r));
    return r == 0;
}

static void outside_start(Outside *o) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        perror("socketpair");
        return;
    }
    o->inside = pair[0];
    if (make_scratch(o->orders->sandbox.scratch))
        o->bwrap = bwrap_start(o->orders, pair[1]);
    close(pair[1]);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
}

/* False when the sandbox has ended. */
static bool outside_pass_on_report(Outside *o) {
    KeeperReport report;

    if (!lifeline_receive(o->inside, &report, &o->listener))
        return false;
    if (report.event != KEEPER_INSIDE) {
        lifeline_report(report.event, report.event == KEEPER_STARTED
                                          ? lifeline_find_server() ?: getpid()
                                          : report.value);
        return true;
    }
    /* It has only to wait from here on, and would hold the server's pipes open. */
    if (o->bwrap > 0)
        kill(o->bwrap, SIGKILL);
    o->is_built = true;
    return true;
}

static void outside_accept(Outside *o) {
    AUTO_CLOSE int client = accept4(o->listener, NULL, NULL, SOCK_CLOEXEC);
    pid_t pid = client < 0 ? -1 : fork();

    if (pid > 0)
        o->proxies[o->n_proxies++] = pid;
    if (pid != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(KEEPER_LIFELINE_FD);
    close(o->inside);
    close(o->listener);
    proxy_serve(client, o->orders->sandbox.hosts);
    _exit(EXIT_SUCCESS);
}

static void outside_reap(Outside *o, int options) {
    for (pid_t pid; (pid = waitpid(-1, NULL, options | __WALL)) > 0;) {
        o->bwrap = pid == o->bwrap ? 0 : o->bwrap;
        for (size_t i = 0; i < o->n_proxies; i++)
            if (o->proxies[i] == pid)
                o->proxies[i] = o->proxies[--o->n_proxies];
    }
}

/* False at the end of the lifeline. */
static bool outside_pass_on_command(const Outside *o) {
    char command;

    return recv(KEEPER_LIFELINE_FD, &command, 1, 0) == 1 &&
           send(o->inside, &command, 1, MSG_NOSIGNAL) == 1;
}

static bool outside_wait(Outside *o) {
    struct pollfd fds[] = {
        {.fd = o->inside, .events = POLLIN},
        {.fd = o->signals, .events = POLLIN},
        {.fd = o->is_stopping ? -1 : KEEPER_LIFELINE_FD, .events = POLLIN},
        {.fd = o->n_proxies < PROXIES_MAX ? o->listener : -1, .events = POLLIN},
    };
    struct signalfd_siginfo info;

    poll(fds, ELEMENTSOF(fds), -1);
    if ((fds[2].revents && !outside_pass_on_command(o)) ||
        (fds[1].revents && read(o->signals, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD)) {
        o->is_stopping = true;
        shutdown(o->inside, SHUT_WR);
    }
    outside_reap(o, WNOHANG);
    if (fds[3].revents)
        outside_accept(o);
    return !fds[0].revents || outside_pass_on_report(o);
}

bool outside_keep(const KeeperOrders *orders, int signals) {
    Outside o = {.orders = orders, .signals = signals, .inside = -1, .listener = -1};

    /* One that stands in for a killed keeper needs a sandbox only for a stopCommand. */
    if (orders->argv || orders->stop_argv)
        outside_start(&o);
    while (o.inside >= 0 && outside_wait(&o))
        continue;

    for (size_t i = 0; i < o.n_proxies; i++)
        kill(o.proxies[i], SIGKILL);
    /* The first process of a namespace is the last of it to go. */
    outside_reap(&o, 0);
    if (!o.is_built)
        lifeline_report(KEEPER_BAD_SANDBOX, 0);
    path_remove_tree(orders->sandbox.scratch);
    return o.is_built;
}
