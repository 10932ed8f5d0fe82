#include "keeper/outside.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "keeper/bwrap.h"
#include "keeper/helpers.h"
#include "keeper/lifeline.h"
#include "lib/base/descriptors.h"
#include "lib/base/path.h"
#include "lib/sandbox/name-service.h"

typedef struct Outside {
    KeeperOrders *orders;
    const Cgroup *cgroup;
    int signals, inside;
    pid_t bwrap; /* 0 once it has been reaped */
    bool is_built, is_stopping;
    Helpers helpers;
} Outside;

/* Starts from an empty directory: what an earlier sandbox has left there is untrusted. */
static bool make_scratch(const SandboxOrders *sandbox) {
    const char *scratch = sandbox->scratch;
    AUTO_FREE char *tmp = path_join(scratch, SCRATCH_TMP);

    path_remove_tree(scratch);

    int r = tmp ? path_make_dirs(tmp) : -ENOMEM;
    if (r == 0 && sandbox_has_egress(sandbox))
        r = name_service_write_files(scratch);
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
    if (make_scratch(&o->orders->sandbox) && helpers_start(&o->helpers, o->orders))
        o->bwrap = bwrap_start(o->orders, pair[1]);
    close(pair[1]);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
}

static void outside_stop(Outside *o) {
    o->is_stopping = true;
    shutdown(o->inside, SHUT_WR);
}

static void outside_begin(Outside *o, int network_namespace) {
    /* From here on bubblewrap would only wait, and would hold the server's pipes open. */
    if (o->bwrap > 0)
        kill(o->bwrap, SIGKILL);
    o->is_built =
        helpers_await(&o->helpers, network_namespace) && lifeline_begin(o->inside, o->cgroup);
    if (!o->is_built)
        outside_stop(o);
}

/* Returns false when the sandbox has ended. */
static bool outside_pass_on_report(Outside *o) {
    AUTO_CLOSE int network_namespace = -1;
    KeeperReport report;

    if (!lifeline_receive(o->inside, &report, &network_namespace))
        return false;
    if (report.event == KEEPER_INSIDE)
        outside_begin(o, network_namespace);
    else
        lifeline_report(report.event, report.event == KEEPER_STARTED
                                          ? lifeline_get_server_pid() ?: getpid()
                                          : report.value);
    return true;
}

/* Returns false if a helper has ended: the server must not keep running without its network. */
static bool outside_reap(Outside *o, int options) {
    bool has_helpers = true;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, options | __WALL)) > 0;) {
        o->bwrap = pid == o->bwrap ? 0 : o->bwrap;
        has_helpers &= helpers_outlive(&o->helpers, pid, status);
    }
    return has_helpers;
}

/* Returns false when the lifeline has closed. */
static bool outside_pass_on_command(const Outside *o) {
    AUTO_CLOSE int keys = -1;
    char command;

    if (descriptors_receive(KEEPER_LIFELINE_FD, &command, 1, 0, &keys, 1) != 1)
        return false;
    if (command == KEEPER_NEW_KEYS)
        helpers_pass_on_keys(&o->helpers, keys);
    return command == KEEPER_NEW_KEYS || send(o->inside, &command, 1, MSG_NOSIGNAL) == 1;
}

/* Until the sandbox is built, commands and signals wait, so that KEEPER_BEGIN comes first. */
static bool outside_wait(Outside *o) {
    struct pollfd fds[] = {
        {.fd = o->inside, .events = POLLIN},
        {.fd = o->is_built ? o->signals : -1, .events = POLLIN},
        {.fd = o->is_built && !o->is_stopping ? KEEPER_LIFELINE_FD : -1, .events = POLLIN},
    };
    struct signalfd_siginfo info;

    poll(fds, ELEMENTSOF(fds), -1);
    if ((fds[2].revents && !outside_pass_on_command(o)) ||
        (fds[1].revents && read(o->signals, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD))
        outside_stop(o);
    if (!outside_reap(o, WNOHANG) && o->is_built && !o->is_stopping) {
        lifeline_report(KEEPER_LOST_NETWORK, 0);
        outside_stop(o);
    }
    return !fds[0].revents || outside_pass_on_report(o);
}

bool outside_keep(KeeperOrders *orders, const Cgroup *cgroup, int signals) {
    Outside o = {orders, cgroup, .signals = signals, .inside = -1, .helpers = HELPERS_INIT};

    /* A cleanup keeper, which replaces a killed one, needs a sandbox only for a stopCommand. */
    if (orders->argv || orders->stop_argv)
        outside_start(&o);
    while (o.inside >= 0 && outside_wait(&o))
        continue;

    helpers_kill(&o.helpers);
    /* The first process of a pid namespace exits last, so this waits for the whole sandbox. */
    outside_reap(&o, 0);
    if (!o.is_built)
        lifeline_report(KEEPER_BAD_SANDBOX, 0);
    path_remove_tree(orders->sandbox.scratch);
    return o.is_built;
}
