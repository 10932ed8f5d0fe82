/*
 * mcp-relay-injector: puts the real keys into the HTTPS requests of one sandbox.
 *
 * It holds the keys of one process and no others. Before it reads a byte from the server, it drops
 * every system call that could open a file, make a connection or reach another process.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "injector/connection.h"
#include "injector/trust.h"
#include "lib/base/descriptors.h"
#include "lib/sandbox/filter.h"
#include "lib/sandbox/helper.h"

static Injector injector;
static TrustStore trust;

/* Exits on failure, so that a withdrawn key is never used. */
static void take_new_keys(int file) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    int r = keeper_orders_read(file, &orders) ?: keyring_update(&injector.keyring, orders.env);

    if (r < 0) {
        helper_log("its new keys cannot be taken: %s", strerror(-r));
        loop_exit(EXIT_FAILURE);
    }
}

static void on_message(Task *task) {
    InjectorMessage message;
    int fds[] = {-1, -1};
    ssize_t size =
        descriptors_receive(HELPER_KEEPER_FD, &message, sizeof message, 0, fds, ELEMENTSOF(fds));
    AUTO_CLOSE int first = fds[0], second = fds[1];

    if (size != sizeof message) {
        if (size >= 0 || errno != EAGAIN)
            loop_exit(EXIT_FAILURE);
        return;
    }
    if (message.command == INJECTOR_NEW_KEYS)
        take_new_keys(first);
    else if (second >= 0)
        connection_open(&injector, &message, fd_take(&first), fd_take(&second));
    task_run_next_turn(task);
}

static int set_up(Watch *messages) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};

    if (!helper_open(INJECTOR_PROGRAM, &orders))
        exit(EXIT_FAILURE);
    trust_read(&trust, &orders);
    watch_init(messages, on_message);
    fcntl(HELPER_KEEPER_FD, F_SETFL, O_NONBLOCK);

    int r = !tls_init(&injector.tls)
                ? -ENOMEM
                : keyring_init(&injector.keyring, orders.sandbox.secrets, orders.env);
    if (r == 0)
        r = injector_init_connections(&injector)
                ?: trust_write_files(&trust, injector.tls.authority.certificate,
                                     orders.sandbox.scratch);
    if (r == 0)
        r = watch_open(messages, HELPER_KEEPER_FD, EPOLLIN) ?: filter_allow_only_transfers();
    if (r < 0)
        return r;
    helper_report_ready();
    return trust_install(&trust, injector.tls.for_hosts);
}

int main(void) {
    Watch messages;
    int r = set_up(&messages);

    if (r < 0)
        fprintf(stderr, "its keys cannot be kept outside: %s\n", strerror(-r));
    return r == 0 && loop_run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
