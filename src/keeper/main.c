/* mcp-relay-keeper: holds the processes of one server for a pool, in a sandbox if it has one. */
#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "keeper/bwrap.h"
#include "keeper/lifeline.h"
#include "keeper/outside.h"
#include "keeper/tree.h"
#include "sandbox/filter.h"

#define ORDERS_MAX (16 * MIB)

static int open_signals(void) {
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, SIGCHLD);
    sigaddset(&mask, SIGTERM);
    sigaddset(&mask, SIGINT);
    sigaddset(&mask, SIGHUP);
    /* systemd's watchdog sends it to the whole unit. */
    sigaddset(&mask, SIGABRT);
    signal(SIGPIPE, SIG_IGN);
    return sigprocmask(SIG_BLOCK, &mask, NULL) < 0 ? -1 : signalfd(-1, &mask, SFD_CLOEXEC);
}

static bool read_orders(KeeperOrders *orders) {
    AUTO_BUFFER Buffer text = {0};

    return buffer_read_fd(&text, KEEPER_ORDERS_FD, ORDERS_MAX) == 0 &&
           keeper_orders_parse(buffer_slice(&text), orders) == 0;
}

/* A socket belongs to the network in which it was made, whoever holds it. */
static int open_proxy_port(int *fd) {
    struct sockaddr_in address = {AF_INET, htons(SANDBOX_PROXY_PORT),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};

    *fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 ||
                   listen(*fd, SOMAXCONN) < 0
               ? -errno
               : 0;
}

static bool confine(const KeeperOrders *orders, bool is_inside) {
    AUTO_CLOSE int listener = -1;
    int r = orders->is_filtered ? filter_apply(is_inside) : 0;

    if (r == 0 && is_inside)
        r = orders->sandbox.network == NETWORK_LISTED ? open_proxy_port(&listener)
                                                      : filter_close_abstract_sockets();
    if (r < 0)
        fprintf(stderr, "the kernel refuses to confine it (seccomp, Landlock): %s\n", strerror(-r));
    if (r < 0 && !is_inside)
        lifeline_report(KEEPER_BAD_SANDBOX, 0);
    if (r == 0 && is_inside)
        lifeline_report_inside(listener);
    return r == 0;
}

int main(int argc, char **argv) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    /* The pool gives the server's name there, which may be anything. */
    bool is_inside = getpid() == 1 && argc > 1 && strcmp(argv[1], INSIDE_OPTION) == 0;
    int signals;

    if (!read_orders(&orders)) {
        fputs(KEEPER_PROGRAM " is started by mcp-relay-pool, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (signals = open_signals()) < 0) {
        lifeline_report(KEEPER_BAD_COMMAND, errno);
        return EXIT_FAILURE;
    }

    bool ok = orders.sandbox.scratch && !is_inside
                  ? outside_keep(&orders, signals)
                  : confine(&orders, is_inside) && tree_keep(&orders, signals);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
