#include "lib/base/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/base/timer.h"

#define DESCRIBE_INTERVAL (2 * SECOND)
#define TRIM_INTERVAL (4 * SECOND)

typedef struct Description {
    Alarm alarm;
    DaemonDescribe describe;
    void *userdata;
    Buffer sent;
} Description;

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
    signal(SIGXFSZ, SIG_IGN);
    daemon_raise_descriptor_limit();

    /* Otherwise malloc raises both thresholds after one large message, and keeps that memory. */
    mallopt(M_MMAP_THRESHOLD, (int)(256 * KIB));
    mallopt(M_TRIM_THRESHOLD, (int)(512 * KIB));

    if ((r = loop_open()) < 0 || (r = loop_on_signal(SIGTERM, stop, userdata)) < 0 ||
        (r = loop_on_signal(SIGINT, stop, userdata)) < 0 ||
        (r = sd_event_set_watchdog(loop_event(), true)) < 0)
        return log_errno(r, "cannot set up the event loop");
    return 0;
}

static void description_update(Alarm *alarm) {
    Description *d = CONTAINER_OF(alarm, Description, alarm);
    AUTO_BUFFER Buffer line = {0};

    buffer_append(&line, SLICE("STATUS="));
    d->describe(&line, d->userdata);
    if (!slice_equal(buffer_slice(&line), buffer_slice(&d->sent))) {
        sd_notify(false, buffer_string(&line));
        buffer_reset(&d->sent);
        buffer_append(&d->sent, buffer_slice(&line));
    }
    alarm_set(alarm, DESCRIBE_INTERVAL);
}

/* free() releases only the top of the heap, so one small object could pin the peak usage. */
static void tidy_up(Alarm *alarm) {
    malloc_trim(0);
    log_flush();
    alarm_set(alarm, TRIM_INTERVAL);
}

bool daemon_is_outdated(void) {
    char path[PATH_MAX] = "";

    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 && strstr(path, " (deleted)");
}

int daemon_run(DaemonDescribe describe, void *userdata) {
    Description description = {.describe = describe, .userdata = userdata};
    Alarm trim;

    if (alarm_init(&trim, tidy_up) >= 0)
        alarm_set(&trim, TRIM_INTERVAL);
    sd_notify(false, "READY=1");
    if (getenv("NOTIFY_SOCKET") && alarm_init(&description.alarm, description_update) >= 0)
        description_update(&description.alarm);

    int r = loop_run();
    log_flush();
    alarm_clear(&trim);
    alarm_clear(&description.alarm);
    buffer_clear(&description.sent);
    if (r < 0)
        log_errno(r, "the event loop failed");
    return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void daemon_report_stopping(void) {
    sd_notify(false, "STOPPING=1");
}
