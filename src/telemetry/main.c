/* mcp-relay-telemetry: receives a record of each call from the pools, counts it, and exports it. */
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include "lib/base/daemon.h"
#include "lib/base/log.h"
#include "lib/job/job.h"
#include "telemetry/exporter.h"
#include "telemetry/usage-counts.h"
#include "telemetry/usage-writer.h"

/* The records socket is the first that is passed to us. */
#define RECORDS_FD SD_LISTEN_FDS_START

#define STOP_TIME (5 * SECOND)

static const char usage[] =
    "Usage: mcp-relay-telemetry --state DIR [--plan FILE]\n"
    "\n"
    "Counts calls and exports their spans, on sockets passed by systemd.\n"
    "Without --plan, it waits for 'mcp-relay reload' to hand it its configuration.\n";

static struct {
    const char *state;
    json_object *settings;
    Listener *listener;
    Alarm stop_deadline;
    bool is_stopping;
    uint64_t n_records;
} telemetry;

/* Blocks, for at most a second: a pool writes its batch and closes as soon as it has connected. */
static void take_batch(int fd) {
    static char bytes[RECORD_BATCH_MAX];
    AUTO_CLOSE int connection = fd;

    fcntl(connection, F_SETFL, 0);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));

    ssize_t size = recv(connection, bytes, sizeof bytes, MSG_WAITALL);
    Slice rest = {bytes, (size_t)MAX(size, 0)}, before = rest;
    for (CallRecord r; call_record_take(&rest, &r); before = rest) {
        telemetry.n_records++;
        usage_counts_add(&r);
        exporter_add(&r, slice_head(before, before.size - rest.size));
    }
    usage_writer_note_change();
}

static void take_waiting_batches(void) {
    for (int fd;
         !telemetry.is_stopping && (fd = accept4(RECORDS_FD, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        take_batch(fd);
}

static void set_settings(json_object *settings) {
    jtree_unref(&telemetry.settings);
    telemetry.settings = json_object_get(settings);
    exporter_configure(settings);
    usage_writer_open(telemetry.state, jtree_get_bytes(settings, "database").data);
}

static const char *command_reload(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    json_object *settings = jtree_member(request, "plan", json_type_object);

    if (settings)
        set_settings(settings);
    return settings ? NULL : "it has been given no configuration";
}

static const char *command_usage(void *userdata, json_object *request, json_object *reply,
                                 ControlCall *call) {
    take_waiting_batches();
    return usage_writer_query(request, reply, call);
}

static const char *command_status(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    exporter_describe(reply);
    jtree_put_int(reply, "uncountedCalls", (int64_t)usage_counts_count_dropped());
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *userdata) {
    static const ControlCommand commands[] = {{"reload", FOR_ADMINISTRATOR, command_reload},
                                              {"usage", FOR_PORTAL, command_usage},
                                              {"status", FOR_OBSERVER, command_status},
                                              {0}};

    if (role == SOCKET_SERVICE)
        take_batch(fd);
    else
        control_accept(fd, role, commands, NULL);
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    jobs_reap();
    if (telemetry.is_stopping && jobs_are_over())
        loop_exit(0);
    return 0;
}

static void on_stop_deadline(Alarm *alarm) {
    jobs_kill(true);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    if (telemetry.is_stopping)
        return 0;
    take_waiting_batches();
    telemetry.is_stopping = true;
    daemon_report_stopping();
    listener_free(&telemetry.listener);
    usage_writer_finish();
    exporter_finish();
    alarm_set(&telemetry.stop_deadline, STOP_TIME);
    return on_child(source, info, userdata);
}

static void describe(Buffer *line, void *userdata) {
    buffer_printf(line, "Calls so far: %ju", (uintmax_t)telemetry.n_records);
}

static int read_settings(const char *path) {
    AUTO_JTREE json_object *settings = NULL;
    int r = jtree_read_file(path, &settings);

    if (r == 0)
        set_settings(settings);
    return r;
}

int main(int argc, char **argv) {
    int r, status = EXIT_FAILURE;

    if ((argc != 3 && (argc != 5 || strcmp(argv[3], "--plan") != 0)) ||
        strcmp(argv[1], "--state") != 0) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    log_open("telemetry", true);
    umask(0077);
    mkdir(telemetry.state = argv[2], 0700);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || daemon_open(on_stop, NULL) < 0)
        return EXIT_FAILURE;

    /* Under a run, servers have our uid, and must not read our memory. */
    if ((r = prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : 0) < 0 ||
        (r = loop_on_signal(SIGCHLD, on_child, NULL)) < 0 ||
        (r = alarm_init(&telemetry.stop_deadline, on_stop_deadline)) < 0 ||
        (r = usage_writer_init()) < 0 || (r = exporter_init()) < 0 ||
        (argc == 5 && (r = read_settings(argv[4])) < 0))
        log_errno(r, "cannot start");
    else if (listener_new(on_accepted, NULL, &telemetry.listener) >= 0)
        status = daemon_run(describe, NULL);

    listener_free(&telemetry.listener);
    usage_writer_clear();
    exporter_clear();
    control_close_all();
    alarm_clear(&telemetry.stop_deadline);
    jtree_unref(&telemetry.settings);
    loop_close();
    curl_global_cleanup();
    return status;
}
