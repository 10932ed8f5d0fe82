#include "lib/sandbox/helper.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "lib/base/daemon.h"

#define LINE_SIZE_MAX 1000

bool helper_open(const char *program, KeeperOrders *orders) {
    /* A signal to the whole unit must not cut off the network while a stopCommand needs it. */
    static const int ignored[] = {SIGABRT, SIGHUP, SIGINT, SIGPIPE, SIGTERM};

    prctl(PR_SET_DUMPABLE, 0);
    if (keeper_orders_read(KEEPER_ORDERS_FD, orders) < 0) {
        fprintf(stderr, "%s is started by " KEEPER_PROGRAM ", not by hand\n", program);
        return false;
    }
    close(KEEPER_ORDERS_FD);
    for (size_t i = 0; i < ELEMENTSOF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    daemon_raise_descriptor_limit();

    int r = loop_open();
    if (r < 0)
        fprintf(stderr, "%s: %s\n", program, strerror(-r));
    return r == 0;
}

void helper_report_ready(void) {
    if (write(HELPER_KEEPER_FD, "R", 1) < 0)
        loop_exit(EXIT_FAILURE);
}

void helper_log(const char *format, ...) {
    char line[LINE_SIZE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "sandbox: %s\n", line);
}
