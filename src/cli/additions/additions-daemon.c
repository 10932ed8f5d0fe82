/*
 * mcp-relay additions: the privileged step behind the portal's "Add servers". Each request is
 * worked on in a job. This process only remembers how the latest tasks have ended.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "cli/additions/requests.h"
#include "cli/common/commands.h"
#include "lib/base/daemon.h"
#include "lib/base/log.h"
#include "lib/base/secret.h"
#include "lib/contract/install.h"
#include "lib/control/control.h"
#include "lib/job/job.h"

#define QUESTION "question"
#define QUESTIONS_MAX 8
#define QUESTION_SECONDS 30
#define TASK "task"
#define TASKS_MAX 4
#define TASK_SECONDS HOUR_SECONDS
#define TASKS_KEPT 200
#define OUTPUT_MAX (64 * KIB)
/* The service ends when unused, so that it is neither there nor outdated for long. */
#define IDLE_TIME (600 * SECOND)

static struct {
    const Arguments *arguments;
    json_object *tasks; /* the oldest first */
    Listener *listener;
    Alarm idle;
} additions;

typedef struct Errand {
    AdditionWork work;
    json_object *request, *reply; /* a reference to each */
    ControlCall *call;            /* NULL for a task, which nobody waits for */
} Errand;

static void put_messages(json_object *outcome, int output) {
    json_object *messages = jtree_add_array(outcome, "messages");
    AUTO_BUFFER Buffer text = {0};

    fflush(stdout);
    lseek(output, MAX(lseek(output, 0, SEEK_END) - (off_t)OUTPUT_MAX, 0), SEEK_SET);
    buffer_read_fd(&text, output, 2 * OUTPUT_MAX);
    for (Slice rest = buffer_slice(&text), line; slice_split(&rest, '\n', &line);) {
        while (slice_eat(&line, SLICE("mcp-relay: ")) ||
               slice_eat(&line, SLICE(INSTALL_PROGRAM ": ")) ||
               slice_eat(&line, SLICE("error: ")) || slice_eat(&line, SLICE("warning: ")))
            continue;
        jtree_append(messages, json_object_new_string_len(line.data, (int)line.size));
    }
}

/* The commands and their helpers speak to a terminal. All that goes to the person instead. */
static void run_errand(void *errand, int fd, json_object *outcome) {
    const Errand *e = errand;
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);

    if (output < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)
        return;
    log_capture(NULL);
    log_open("mcp-relay", false);
    jtree_put_bool(outcome, "hasSucceeded",
                   e->work(additions.arguments, e->request,
                           e->call ? outcome : jtree_add_object(outcome, "result")));
    put_messages(outcome, output);
}

static const char *begin_task(json_object *request, json_object *reply);

static void log_task(json_object *task) {
    bool has_succeeded = jtree_get_bool(task, "hasSucceeded");

    JTREE_FOREACH(line, has_succeeded ? NULL : jtree_member(task, "messages", json_type_array))
        log_info("%s: %s", jtree_get_string(task, "server"), json_object_get_string(line));
    log_info("%s of server \"%s\" by %s has %s", jtree_get_string(task, "action"),
             jtree_get_string(task, "server"), jtree_get_string(task, "user"),
             has_succeeded ? "succeeded" : "failed");
}

static void on_errand_done(void *errand, const char *name, json_object *outcome) {
    AUTO_FREE Errand *e = errand;

    jtree_put_bool(e->reply, "hasSucceeded", false);
    if (outcome) {
        json_object_object_foreach(outcome, key, value)
            jtree_put(e->reply, key, json_object_get(value));
    } else
        jtree_put_strv(e->reply, "messages",
                       (char *[]){"It has taken too long, or has been stopped.", NULL});
    if (e->work == additions_check && jtree_get_bool(e->reply, "hasSucceeded"))
        jtree_put_bytes(e->reply, "error", slice_of(begin_task(e->request, e->reply)));
    if (e->call) {
        control_finish(e->call);
    } else {
        json_object_object_del(e->reply, "pending");
        log_task(e->reply);
    }
    jtree_unref(&e->request);
    jtree_unref(&e->reply);
    alarm_set(&additions.idle, IDLE_TIME);
}

static const char *start_errand(const Errand *what) {
    const char *kind = what->call ? QUESTION : TASK;
    AUTO_FREE Errand *e = malloc(sizeof *e);

    if (jobs_count(kind) >= (what->call ? QUESTIONS_MAX : TASKS_MAX))
        return "Too many servers are being worked on. Try again in a moment.";
    if (!e)
        return strerror(ENOMEM);
    *e = *what;

    int r = job_start(&(JobSpec){kind, run_errand, on_errand_done, e, -1,
                                 what->call ? QUESTION_SECONDS : TASK_SECONDS});
    if (r < 0)
        return strerror(-r);
    json_object_get(e->request);
    json_object_get(TAKE_PTR(e)->reply);
    if (what->call)
        control_defer(what->call);
    return NULL;
}

static json_object *find_task(const char *key, const char *value, bool only_pending) {
    JTREE_FOREACH(task, additions.tasks)
        if (strcmp(jtree_get_string(task, key), value) == 0 &&
            (!only_pending || jtree_get_bool(task, "pending")))
            return task;
    return NULL;
}

static const char *begin_task(json_object *request, json_object *reply) {
    AUTO_JTREE json_object *task = json_object_new_object();
    RandomId id = secret_make_id();

    if (find_task("server", jtree_get_string(request, "server"), true))
        return "A server of that name is being worked on. Try again when that is done.";
    for (const char *const *key = (const char *[]){"action", "server", "user", NULL}; *key; key++)
        jtree_put_bytes(task, *key, jtree_get_bytes(request, *key));
    jtree_put_bytes(task, "task", slice_of(id.text));
    jtree_put_bool(task, "pending", true);
    jtree_put_int(task, "began", time(NULL));

    const char *error = start_errand(&(Errand){additions_act, request, task});
    if (error)
        return error;
    if (jtree_length(additions.tasks) == TASKS_KEPT)
        json_object_array_del_idx(additions.tasks, 0, 1);
    jtree_append(additions.tasks, TAKE_PTR(task));
    jtree_put_bytes(reply, "task", slice_of(id.text));
    return NULL;
}

static const char *command_search(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    return start_errand(&(Errand){additions_search, request, reply, call});
}

static const char *command_inputs(void *userdata, json_object *request, json_object *reply,
                                  ControlCall *call) {
    return start_errand(&(Errand){additions_list_inputs, request, reply, call});
}

static const char *command_begin(void *userdata, json_object *request, json_object *reply,
                                 ControlCall *call) {
    return start_errand(&(Errand){additions_check, request, reply, call});
}

static const char *command_task(void *userdata, json_object *request, json_object *reply,
                                ControlCall *call) {
    json_object *task = find_task("task", jtree_get_string(request, "task"), false);

    if (!task || !slice_equal(jtree_get_bytes(task, "user"), jtree_get_bytes(request, "user")))
        return "It is too long ago, or the relay has been restarted.";
    json_object_object_foreach(task, key, value) jtree_put(reply, key, json_object_get(value));
    return NULL;
}

static const char *command_tasks(void *userdata, json_object *request, json_object *reply,
                                 ControlCall *call) {
    json_object *own = jtree_add_array(reply, "tasks");

    JTREE_FOREACH(task, additions.tasks)
        if (jtree_get_bool(task, "pending") &&
            slice_equal(jtree_get_bytes(task, "user"), jtree_get_bytes(request, "user")))
            jtree_append(own, json_object_get(task));
    return NULL;
}

static void on_accepted(int fd, SocketRole role, void *userdata) {
    static const ControlCommand commands[] = {
        {"search", FOR_PORTAL, command_search}, {"inputs", FOR_PORTAL, command_inputs},
        {"begin", FOR_PORTAL, command_begin},   {"task", FOR_PORTAL, command_task},
        {"tasks", FOR_PORTAL, command_tasks},   {0}};

    alarm_set(&additions.idle, IDLE_TIME);
    control_accept(fd, role, commands, NULL);
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    jobs_reap();
    if (!additions.listener && jobs_are_over())
        loop_exit(0);
    return 0;
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    daemon_report_stopping();
    listener_free(&additions.listener);
    jobs_kill(true);
    return on_child(source, info, userdata);
}

static void on_idle(Alarm *alarm) {
    if (jobs_are_over())
        loop_exit(0);
}

static void describe(Buffer *line, void *userdata) {
    buffer_printf(line, "Servers being worked on: %zu", jobs_count(TASK));
}

static int command_additions(const Arguments *arguments) {
    int r, status = EXIT_FAILURE;

    log_open("additions", true);
    additions.arguments = arguments;
    if (daemon_open(on_stop, NULL) < 0)
        return EXIT_FAILURE;
    additions.tasks = json_object_new_array();
    if ((r = loop_on_signal(SIGCHLD, on_child, NULL)) < 0 ||
        (r = alarm_init(&additions.idle, on_idle)) < 0)
        log_errno(r, "cannot start");
    else if (listener_new(on_accepted, NULL, &additions.listener) >= 0)
        status = daemon_run(describe, NULL);
    listener_free(&additions.listener);
    control_close_all();
    jtree_unref(&additions.tasks);
    alarm_clear(&additions.idle);
    loop_close();
    return status;
}

const Command additions_commands[] = {
    {"additions", NULL, NULL, 0, 0, TAKES_CONFIG | TAKES_LISTEN, NULL, .summary = NULL,
     .details = "It adds servers for the portal, and is started on demand.\n",
     .run = command_additions},
    {0},
};
