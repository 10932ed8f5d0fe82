/*
 * mcp-relay-telemetry: receives a record of each call from the pools, and counts, stores and
 * exports it. It also keeps the approvals, and sends notifications.
 */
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
#include "telemetry/approval-decision.h"
#include "telemetry/approval-store.h"
#include "telemetry/call-search.h"
#include "telemetry/call-store.h"
#include "telemetry/exporter.h"
#include "telemetry/notifier.h"
#include "telemetry/usage-counts.h"
#include "telemetry/usage-store.h"

/* The records socket is the first that is passed to us. */
#define RECORDS_FD SD_LISTEN_FDS_START

#define STOP_TIME (5 * SECOND)
#define EXPIRY_INTERVAL (HOUR_SECONDS * SECOND)

enum { STORE_USAGE, STORE_CALLS, STORE_APPROVALS, STORE_COUNT };

static const char usage[] =
    "Usage: mcp-relay-telemetry --state DIR [--plan FILE]\n"
    "\n"
    "Counts, records and exports calls, and keeps approvals, on sockets passed by systemd.\n"
    "Without --plan, it waits for 'mcp-relay reload' to hand it its configuration.\n";

static struct {
    const char *state;
    json_object *settings;
    Listener *listener;
    Store stores[STORE_COUNT];
    Alarm stop_deadline, expiry;
    bool is_stopping;
    uint64_t n_records;
} telemetry;

static void on_awaited(json_object *reply) {
    JTREE_FOREACH(approval, jtree_member(reply, "new", json_type_array))
        notifier_add_approval(approval);
    json_object_object_del(reply, "new");
}

static const char *command_await(void *userdata, json_object *request, json_object *reply,
                                 ControlCall *call) {
    static const StoreQuestion question = {approvals_await, on_awaited};

    return store_ask(&telemetry.stores[STORE_APPROVALS], &question, request, reply, call);
}

static void take_records(Slice rest) {
    bool is_urgent = false;
    Slice before = rest;

    for (CallRecord r; call_record_take(&rest, &r); before = rest) {
        telemetry.n_records += r.facts.kind == RECORD_OF_CALL;
        usage_counts_add(&r);
        exporter_add(&r);
        notifier_add_record(&r);
        if (r.facts.is_audited)
            is_urgent |= call_store_add(slice_head(before, before.size - rest.size));
    }
    store_note_change(&telemetry.stores[STORE_USAGE], false);
    store_note_change(&telemetry.stores[STORE_CALLS], is_urgent);
}

/* Blocks, for at most a second: a pool writes as soon as it has connected. */
static void take_connection(int fd) {
    static const ControlCommand commands[] = {{"await", FOR_SERVICE, command_await}, {0}};
    static char bytes[RECORD_BATCH_MAX];
    AUTO_CLOSE int connection = fd;
    BatchHead head;

    fcntl(connection, F_SETFL, 0);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1},
               sizeof(struct timeval));
    if (recv(connection, bytes, 1, MSG_PEEK) < 1)
        return;
    if (bytes[0] == '{') {
        fcntl(connection, F_SETFL, O_NONBLOCK);
        control_accept(fd_take(&connection), SOCKET_SERVICE, commands, NULL);
        return;
    }

    ssize_t size = recv(connection, bytes, sizeof bytes, MSG_WAITALL);
    Slice batch = {bytes, (size_t)MAX(size, 0)};
    if (!slice_take_into(&batch, &head, sizeof head) || head.size != size)
        return;
    call_store_note_gap(head.n_unrecorded);
    take_records(batch);
}

static void take_waiting_batches(void) {
    for (int fd;
         !telemetry.is_stopping && (fd = accept4(RECORDS_FD, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        take_connection(fd);
}

static void on_expiry(Alarm *alarm) {
    call_store_configure(telemetry.settings, true);
    store_note_change(&telemetry.stores[STORE_CALLS], false);
    alarm_set(alarm, EXPIRY_INTERVAL);
}

static void set_settings(json_object *settings) {
    const char *database = jtree_get_bytes(settings, "database").data;

    jtree_unref(&telemetry.settings);
    telemetry.settings = json_object_get(settings);
    exporter_configure(settings);
    notifier_configure(settings);
    for (size_t i = 0; i < STORE_COUNT; i++)
        store_open(&telemetry.stores[i], telemetry.state, database);
    call_store_configure(settings, !database && store_has_file(&telemetry.stores[STORE_CALLS]));
    alarm_set(&telemetry.expiry, EXPIRY_INTERVAL);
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
    return store_ask(&telemetry.stores[STORE_USAGE], &usage_question, request, reply, call);
}

static const char *command_calls(void *userdata, json_object *request, json_object *reply,
                                 ControlCall *call) {
    take_waiting_batches();
    return store_ask(&telemetry.stores[STORE_CALLS],
                     *jtree_get_string(request, "after") ? &further_calls_question
                                                         : &calls_question,
                     request, reply, call);
}

/* Whatever the portal sends, it acts for one person. */
static const char *ask_about_approvals(const StoreQuestion *question, json_object *request,
                                       json_object *reply, ControlCall *call) {
    if (!control_is_administrators(call))
        jtree_put_string(request, "claims", jtree_get_string(request, "claims"));
    return store_ask(&telemetry.stores[STORE_APPROVALS], question, request, reply, call);
}

static const char *command_approvals(void *userdata, json_object *request, json_object *reply,
                                     ControlCall *call) {
    return ask_about_approvals(&approvals_question, request, reply, call);
}

static const char *command_decide(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    return ask_about_approvals(&decide_question, request, reply, call);
}

static const char *command_status(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    exporter_describe(reply);
    notifier_describe(reply);
    jtree_put_int(reply, "uncountedCalls", (int64_t)usage_counts_count_dropped());
    jtree_put_int(reply, "unrecordedCalls", (int64_t)call_store_count_dropped());
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *userdata) {
    static const ControlCommand commands[] = {{"reload", FOR_ADMINISTRATOR, command_reload},
                                              {"usage", FOR_PORTAL, command_usage},
                                              {"calls", FOR_PORTAL, command_calls},
                                              {"approvals", FOR_PORTAL, command_approvals},
                                              {"decide", FOR_PORTAL, command_decide},
                                              {"status", FOR_OBSERVER, command_status},
                                              {0}};

    if (role == SOCKET_SERVICE)
        take_connection(fd);
    else
        control_accept(fd, role, commands, NULL);
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    jobs_reap();
    if (telemetry.is_stopping && jobs_are_over())
        loop_exit(0);
    return 0;
}

/* A save to a shared database that is killed goes to a file instead. One to a file is the last. */
static void on_stop_deadline(Alarm *alarm) {
    const Store *calls = &telemetry.stores[STORE_CALLS];

    if (calls->is_saving && !calls->url)
        alarm_set(alarm, SECOND);
    else
        jobs_kill(true);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    if (telemetry.is_stopping)
        return 0;
    take_waiting_batches();
    telemetry.is_stopping = true;
    daemon_report_stopping();
    listener_free(&telemetry.listener);
    for (size_t i = 0; i < STORE_COUNT; i++)
        store_finish(&telemetry.stores[i]);
    notifier_finish();
    exporter_finish();
    alarm_set(&telemetry.stop_deadline, STOP_TIME);
    return on_child(source, info, userdata);
}

static void describe(Buffer *line, void *userdata) {
    buffer_printf(line, "Calls so far: %ju", (uintmax_t)telemetry.n_records);
}

static int init_stores(void) {
    return store_init(&telemetry.stores[STORE_USAGE], &usage_store_ops)
               ?: store_init(&telemetry.stores[STORE_CALLS], &call_store_ops)
               ?: store_init(&telemetry.stores[STORE_APPROVALS], &approval_store_ops);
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
        (r = alarm_init(&telemetry.expiry, on_expiry)) < 0 || (r = init_stores()) < 0 ||
        (r = notifier_init()) < 0 || (r = exporter_init()) < 0 ||
        (argc == 5 && (r = read_settings(argv[4])) < 0))
        log_errno(r, "cannot start");
    else if (listener_new(on_accepted, NULL, &telemetry.listener) >= 0)
        status = daemon_run(describe, NULL);

    listener_free(&telemetry.listener);
    for (size_t i = 0; i < STORE_COUNT; i++)
        store_clear(&telemetry.stores[i]);
    usage_counts_clear();
    call_store_clear();
    notifier_clear();
    alarm_clear(&telemetry.expiry);
    exporter_clear();
    control_close_all();
    alarm_clear(&telemetry.stop_deadline);
    jtree_unref(&telemetry.settings);
    loop_close();
    curl_global_cleanup();
    return status;
}
