#include "portal/daemon/portal-daemon.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/daemon.h"
#include "base/log.h"
#include "base/timer.h"
#include "control/control.h"
#include "job/jobs.h"
#include "portal/daemon/commands.h"
#include "portal/daemon/routes.h"
#include "portal/daemon/upkeep.h"
#include "portal/store/plan.h"

#define REQUEST "request"
#define REQUESTS_MAX 64
#define WAITING_MAX 512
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

typedef struct Command {
    ControlCall *call;
    json_object *request, *reply;
} Command;

static void serve_request(void *argument, int fd, json_object *outcome) {
    routes_serve(fd);
    upkeep_leave_word(outcome);
}

static void on_request_done(void *argument, const char *name, json_object *outcome) {
    upkeep_take_word(outcome);
}

static void serve_waiting(void) {
    while (plan.all && portal.n_waiting > 0 && jobs_count(REQUEST) < REQUESTS_MAX) {
        AUTO_CLOSE int fd = portal.waiting[0];

        memmove(portal.waiting, portal.waiting + 1, --portal.n_waiting * sizeof fd);
        portal.n_served++;
        job_start(&(JobPlan){REQUEST, serve_request, on_request_done, NULL, fd, JOB_SECONDS});
    }
}

static void run_command(void *command, int fd, json_object *outcome) {
    commands_run(((Command *)command)->request, json_add_object(outcome, "reply"));
    upkeep_leave_word(outcome);
}

static void on_command_done(void *command, const char *name, json_object *outcome) {
    AUTO_FREE Command *c = command;
    json_object *reply = json_member(outcome, "reply", json_type_object);

    if (reply) {
        json_object_object_foreach(reply, key, value) json_share(c->reply, key, value);
    } else
        json_put_string(c->reply, "error",
                        "it cannot use its database, or its files; its log has the cause");
    control_finish(c->call);
    upkeep_take_word(outcome);
}

static const char *command_people(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    if (!plan.all)
        return json_put_bool(reply, "again", true) ? NULL : strerror(ENOMEM);

    Command *c = malloc(sizeof *c);
    if (!c)
        return strerror(ENOMEM);
    *c = (Command){call, request, reply};

    int r = job_start(&(JobPlan){"command", run_command, on_command_done, c, -1, JOB_SECONDS});
    if (r < 0) {
        free(c);
        return strerror(-r);
    }
    control_defer(call);
    return NULL;
}

static const char *command_reload(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    json_object *next = json_member(request, "plan", json_type_object);
    bool has_moved =
        !slice_equal(json_get_bytes(next, "database"), json_get_bytes(plan.all, "database"));

    if (!plan_set(next))
        return "it has been given no publicUrl";
    /* They would store in the database that is left, and publish its logins. */
    if (has_moved)
        jobs_kill(true);
    upkeep_restart();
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
    upkeep_stop();
    alarm_set(&portal.stop_deadline, STOP_TIME);
    return on_child(source, info, userdata);
}

static void describe(Buffer *line, void *userdata) {
    if (plan.all)
        buffer_printf(line, "Open requests: %zu, requests so far: %ju",
                      jobs_count(REQUEST) + portal.n_waiting, (uintmax_t)portal.n_served);
    else
        buffer_printf(line, "Not serving: it has no valid configuration; see 'mcp-relay check'");
}

int portal_run(void) {
    int r, status = EXIT_FAILURE;

    if (daemon_open(on_stop, NULL) < 0)
        return EXIT_FAILURE;

    /* Under a run, servers have our user. */
    if ((r = prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : 0) < 0 ||
        (r = loop_on_signal(SIGCHLD, on_child, NULL)) < 0 ||
        (r = alarm_init(&portal.stop_deadline, on_stop_deadline)) < 0 || (r = upkeep_init()) < 0) {
        log_errno(r, "cannot set up the portal");
    } else if (listener_new(on_accepted, NULL, &portal.listener) >= 0) {
        if (plan.all)
            upkeep_restart();
        status = daemon_run(describe, NULL);
    }

    listener_free(&portal.listener);
    control_close_all();
    upkeep_clear();
    alarm_clear(&portal.stop_deadline);
    loop_close();
    return status;
}
