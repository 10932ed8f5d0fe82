#include "portal/daemon/portal-daemon.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/base/daemon.h"
#include "lib/base/log.h"
#include "lib/base/timer.h"
#include "lib/control/control.h"
#include "lib/db/db.h"
#include "lib/http-client/fetch.h"
#include "lib/job/job.h"
#include "portal/daemon/commands.h"
#include "portal/daemon/maintenance.h"
#include "portal/daemon/routes.h"
#include "portal/store/settings.h"

#define REQUEST "request"
#define REQUESTS_MAX 64
#define WAITING_MAX 4096
#define JOB_SECONDS 45
#define STOP_TIME (15 * SECOND)

static struct {
    Listener *listener;
    int waiting[WAITING_MAX];
    size_t n_waiting;
    uint64_t n_served;
    Alarm stop_deadline;
    bool is_stopping;
} portal;

typedef struct PortalCommand {
    ControlCall *call;
    json_object *request, *reply;
} PortalCommand;

static void serve_request(void *argument, int fd, json_object *outcome) {
    routes_serve(fd);
    maintenance_put_outcome(outcome);
}

static void on_request_done(void *argument, const char *name, json_object *outcome) {
    maintenance_take_outcome(outcome);
}

static void serve_waiting(void) {
    while (portal_settings.all && portal.n_waiting > 0 && jobs_count(REQUEST) < REQUESTS_MAX) {
        AUTO_CLOSE int fd = portal.waiting[0];

        memmove(portal.waiting, portal.waiting + 1, --portal.n_waiting * sizeof fd);
        portal.n_served++;
        job_start(&(JobSpec){REQUEST, serve_request, on_request_done, NULL, fd, JOB_SECONDS});
    }
}

static void run_command(void *command, int fd, json_object *outcome) {
    commands_run(((PortalCommand *)command)->request, jtree_add_object(outcome, "reply"));
    maintenance_put_outcome(outcome);
}

static void on_command_done(void *command, const char *name, json_object *outcome) {
    AUTO_FREE PortalCommand *c = command;
    json_object *reply = jtree_member(outcome, "reply", json_type_object);

    if (reply) {
        json_object_object_foreach(reply, key, value) jtree_share(c->reply, key, value);
    } else
        jtree_put_string(c->reply, "error",
                         "it cannot use its database, or its files; its log has the cause");
    control_finish(c->call);
    maintenance_take_outcome(outcome);
}

static const char *command_people(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    if (!portal_settings.all)
        return jtree_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    PortalCommand *c = malloc(sizeof *c);
    if (!c)
        return strerror(ENOMEM);
    *c = (PortalCommand){call, request, reply};

    int r = job_start(&(JobSpec){"command", run_command, on_command_done, c, -1, JOB_SECONDS});
    if (r < 0) {
        free(c);
        return strerror(-r);
    }
    control_defer(call);
    return NULL;
}

static const char *command_reload(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    json_object *next = jtree_member(request, "plan", json_type_object);
    bool has_moved = !slice_equal(jtree_get_bytes(next, "database"),
                                  jtree_get_bytes(portal_settings.all, "database"));

    if (!portal_settings_set(next))
        return "it has been given no publicUrl";
    /* Running jobs would write to the old database, and publish its logins file. */
    if (has_moved)
        jobs_kill(true);
    maintenance_restart();
    serve_waiting();
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *userdata) {
    static const ControlCommand commands[] = {{"reload", FOR_ADMINISTRATOR, command_reload},
                                              {"people", FOR_ADMINISTRATOR, command_people},
                                              {0}};

    if (role != SOCKET_SERVICE) {
        control_accept(fd, role, commands, NULL);
    } else if (portal.n_waiting < WAITING_MAX) {
        portal.waiting[portal.n_waiting++] = fd;
        serve_waiting();
    } else {
        log_limited("refused a request: %d are being served, and %d wait", REQUESTS_MAX,
                    WAITING_MAX);
        close(fd);
    }
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    jobs_reap();
    serve_waiting();
    if (portal.is_stopping && jobs_are_over())
        loop_exit(0);
    return 0;
}

static void on_stop_deadline(Alarm *alarm) {
    while (portal.n_waiting > 0)
        close(portal.waiting[--portal.n_waiting]);
    jobs_kill(true);
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    portal.is_stopping = true;
    daemon_report_stopping();
    listener_free(&portal.listener);
    maintenance_stop();
    alarm_set(&portal.stop_deadline, STOP_TIME);
    return on_child(source, info, userdata);
}

static void describe(Buffer *line, void *userdata) {
    if (portal_settings.all)
        buffer_printf(line, "Open requests: %zu, requests so far: %ju",
                      jobs_count(REQUEST) + portal.n_waiting, (uintmax_t)portal.n_served);
    else
        buffer_printf(line, "Not serving: it has no valid configuration; see 'mcp-relay check'");
}

int portal_run(void) {
    int r, status = EXIT_FAILURE;

    if (daemon_open(on_stop, NULL) < 0)
        return EXIT_FAILURE;

    db_set_queueing(DB_QUEUES_ALWAYS);
    http_fetch_call_first(db_yield);

    /* Under 'mcp-relay run', servers run as our user, and must not be able to read our memory. */
    if ((r = prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : 0) < 0 ||
        (r = loop_on_signal(SIGCHLD, on_child, NULL)) < 0 ||
        (r = alarm_init(&portal.stop_deadline, on_stop_deadline)) < 0 ||
        (r = maintenance_init()) < 0) {
        log_errno(r, "cannot set up the portal");
    } else if (listener_new(on_accepted, NULL, &portal.listener) >= 0) {
        if (portal_settings.all)
            maintenance_restart();
        status = daemon_run(describe, NULL);
    }

    listener_free(&portal.listener);
    control_close_all();
    maintenance_clear();
    alarm_clear(&portal.stop_deadline);
    loop_close();
    return status;
}
