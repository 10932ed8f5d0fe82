/*
 * mcp-relay-keeper: supervises the process tree of one server for a pool, in a sandbox if it has
 * one.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "keeper/bwrap.h"
#include "keeper/lifeline.h"
#include "keeper/outside.h"
#include "keeper/tree.h"
#include "lib/sandbox/filter.h"

static int open_signals(void) {
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigaddset(&mask, SIGTERM);
    sigaddset(&mask, SIGINT);
    sigaddset(&mask, SIGHUP);
    /* systemd's watchdog sends SIGABRT to the whole unit. */
    sigaddset(&mask, SIGABRT);
    signal(SIGPIPE, SIG_IGN);
    return sigprocmask(SIG_BLOCK, &mask, NULL) < 0 ? -1 : signalfd(-1, &mask, SFD_CLOEXEC);
}

static bool confine(const KeeperOrders *orders, bool is_inside) {
    int r = orders->is_filtered ? filter_apply(is_inside) : 0;

    if (r == 0 && is_inside)
        r = filter_close_abstract_sockets();
    if (r < 0)
        fprintf(stderr, "the kernel refuses to confine it (seccomp, Landlock): %s\n", strerror(-r));
    if (r < 0 && !is_inside)
        lifeline_report(KEEPER_BAD_SANDBOX, 0);
    return r == 0;
}

static bool keep_inside(const KeeperOrders *orders, int signals) {
    CLEANUP(cgroup_close) Cgroup cgroup = {-1, -1};

    return confine(orders, true) && lifeline_await_begin(&cgroup) &&
           tree_keep(orders, &cgroup, signals);
}

static bool keep(KeeperOrders *orders, int signals) {
    CLEANUP(cgroup_close) Cgroup cgroup = cgroup_make(orders);
    bool ok = orders->sandbox.scratch
                  ? outside_keep(orders, &cgroup, signals)
                  : confine(orders, false) && tree_keep(orders, &cgroup, signals);

    cgroup_remove(orders);
    return ok;
}

int main(int argc, char **argv) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    /* Check the pid too: the pool passes the server's name as argv[1], and that may be anything. */
    bool is_inside = getpid() == 1 && argc > 1 && strcmp(argv[1], INSIDE_OPTION) == 0;
    int signals;

    if (keeper_orders_read(KEEPER_ORDERS_FD, &orders) < 0 ||
        (!orders.argv && !keeper_orders_need_cleanup(&orders))) {
        fputs(KEEPER_PROGRAM " is started by mcp-relay-pool, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (signals = open_signals()) < 0) {
        lifeline_report(KEEPER_BAD_COMMAND, errno);
        return EXIT_FAILURE;
    }
    return (is_inside ? keep_inside(&orders, signals) : keep(&orders, signals)) ? EXIT_SUCCESS
                                                                                : EXIT_FAILURE;
}
