#include "base/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"

void daemon_raise_descriptor_limit(void) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int daemon_open(sd_event_signal_handler_t stop, void *userdata) {
    int r;

    signal(SIGPIPE, SIG_IGN);
    daemon_raise_descriptor_limit();

    /* Left to itself, malloc raises both after the first large message and keeps that memory. */
    mallopt(M_MMAP_THRESHOLD, (int)(256 * KIB));
    mallopt(M_TRIM_THRESHOLD, (int)(512 * KIB));

    if ((r = loop_open()) < 0 || (r = loop_on_signal(SIGTERM, stop, userdata)) < 0 ||
        (r = loop_on_signal(SIGINT, stop, userdata)) < 0 ||
        (r = sd_event_set_watchdog(loop_event(), true)) < 0)
        return log_errno(r, "cannot set up the event loop");
    return 0;
}

int daemon_run(void) {
    sd_notify(false, "READY=1");

    int r = loop_run();
    if (r < 0)
        log_errno(r, "the event loop failed");
    return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void daemon_report_stopping(void) {
    sd_notify(false, "STOPPING=1");
}
