#include "cli/run/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "cli/run/nginx.h"
#include "lib/base/daemon.h"
#include "lib/base/log.h"
#include "lib/base/process-tree.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/base/timer.h"
#include "lib/contract/keeper.h"

#define NOTIFY_SOCKET "notify"

/* A daemon is restarted at once, but no more often than this. */
#define RESTART_INTERVAL SECOND

typedef enum Role {
    ROLE_DAEMON, /* takes its sockets and reports readiness as under systemd */
    ROLE_SINK,   /* a daemon that is stopped after the others, to take their last output */
    ROLE_NGINX,  /* stopped last, so that the daemons' last answers reach their clients */
} Role;

typedef struct Child {
    Supervisor *supervisor;
    List node;
    Role role;
    char *name;
    char **argv;
    char **socket_names;
    int sockets[CHILD_SOCKETS_MAX], n_sockets;
    bool removed;
    bool is_on_demand;
    Watch demand; /* an epoll set of its sockets, while it waits for a connection */
    pid_t pid;    /* 0 while it does not run */
    usec_t started;
    Alarm restart;
} Child;

typedef enum Phase { PHASE_STARTING, PHASE_RUNNING, PHASE_STOPPING, PHASE_KILLING } Phase;

struct Supervisor {
    Workspace *workspace;
    List children;
    char **env;
    Phase phase;
    bool has_stopped_sinks;
    size_t n_unready;
    int status;
    Watch notifications, pid_file;
    void (*ready)(void *userdata);
    void *userdata;
};

static bool is_spared(pid_t pid, const char *name, void *userdata) {
    const Supervisor *s = userdata;

    if (pid == s->workspace->janitor)
        return true;
    if (s->phase == PHASE_KILLING)
        return false;
    LIST_FOREACH(Child, child, &s->children, node)
        if (child->pid == pid)
            return true;
    /* Spare the keepers of a killed pool, which stop their servers cleanly. */
    return slice_is(slice_head(SLICE(KEEPER_PROGRAM), 15), name);
}

static bool is_janitor(pid_t pid, const char *name, void *userdata) {
    return pid == ((Supervisor *)userdata)->workspace->janitor;
}

/*
 * Signals the children in a role, the newest first, since those depend on the older. Returns true
 * if any is running.
 */
static bool supervisor_signal(Supervisor *s, Role role, int number) {
    bool found = false;

    for (List *node = s->children.prev; node != &s->children; node = node->prev) {
        const Child *child = CONTAINER_OF(node, Child, node);

        if (child->role == role && child->pid > 0)
            found |= kill(child->pid, number) == 0;
    }
    return found;
}

static void child_retire(Child *child) {
    alarm_cancel(&child->restart);
    watch_close(&child->demand);
    while (child->n_sockets > 0)
        fd_close(&child->sockets[--child->n_sockets]);
}

static void child_free(Child *child) {
    child_retire(child);
    list_remove(&child->node);
    alarm_clear(&child->restart);
    strv_clear(&child->argv);
    strv_clear(&child->socket_names);
    free(child->name);
    free(child);
}

static int child_start(Child *child);

/* A sink with pending connections is started first, to handle them. Returns true if any runs. */
static bool supervisor_stop_sinks(Supervisor *s) {
    if (s->has_stopped_sinks)
        return supervisor_signal(s, ROLE_SINK, 0);
    s->has_stopped_sinks = true;
    LIST_FOREACH(Child, child, &s->children, node) {
        if (child->role == ROLE_SINK && child->pid == 0 && s->phase == PHASE_STOPPING &&
            poll(&(struct pollfd){child->sockets[0], .events = POLLIN}, 1, 0) > 0)
            child_start(child);
        child_retire(child);
    }
    return supervisor_signal(s, ROLE_SINK, SIGTERM);
}

static void supervisor_continue_stop(Supervisor *s) {
    if (!supervisor_signal(s, ROLE_DAEMON, 0) && !supervisor_stop_sinks(s) &&
        !supervisor_signal(s, ROLE_NGINX, SIGQUIT) && process_tree_signal(0, is_janitor, s) <= 0)
        loop_exit(s->status);
}

static void supervisor_stop(Supervisor *s, int status) {
    s->phase = PHASE_STOPPING;
    s->status = status;
    daemon_report_stopping();
    LIST_FOREACH(Child, child, &s->children, node)
        if (child->role != ROLE_SINK)
            child_retire(child);
    /* SIGCONT goes first: a late one makes LeakSanitizer hang when a daemon exits. */
    supervisor_signal(s, ROLE_SINK, SIGCONT);
    supervisor_signal(s, ROLE_DAEMON, SIGCONT);
    supervisor_signal(s, ROLE_DAEMON, SIGTERM);
    supervisor_continue_stop(s);
}

static int supervisor_on_stop(sd_event_source *source, const struct signalfd_siginfo *info,
                              void *userdata) {
    Supervisor *s = userdata;

    if (s->phase < PHASE_STOPPING) {
        supervisor_stop(s, EXIT_SUCCESS);
    } else if (info->ssi_signo == SIGINT && info->ssi_code == SI_KERNEL) {
        /* Escalate only on Ctrl-C from a terminal: wrappers like timeout(1) signal twice. */
        s->phase = PHASE_KILLING;
        process_tree_signal(SIGKILL, is_spared, s);
    }
    return 0;
}

static int child_start(Child *child) {
    const Supervisor *s = child->supervisor;
    bool nginx = child->role == ROLE_NGINX;
    Spawn how = {
        .path = child->argv[0],
        .argv = child->argv,
        /* This is how nginx takes over listening sockets from its predecessor. */
        .env = nginx ? (char *[]){child->n_sockets > 1 ? "NGINX=3;4;" : "NGINX=3;", NULL} : s->env,
        .fds = {-1, STDERR_FILENO, STDERR_FILENO, child->sockets[0], child->sockets[1],
                child->sockets[2], child->sockets[3]},
        .n_fds = 3 + child->n_sockets,
        .orphan_signal = SIGTERM,
        .listen_fds = !nginx,
        .defers_stop = child->role == ROLE_SINK,
    };

    /* nginx holds the lifeline: the directory must stay until it has removed its pid file. */
    if (nginx)
        how.fds[how.n_fds++] = s->workspace->lifeline;

    pid_t pid = spawn(&how);
    child->started = clock_now();
    child->pid = MAX(pid, 0);
    return pid < 0 ? log_errno(pid, "cannot start %s", child->argv[0]) : 0;
}

static void child_on_demand(Task *task) {
    Child *child = CONTAINER_OF(task, Child, demand.task);

    watch_close(&child->demand);
    if (child_start(child) < 0)
        alarm_set(&child->restart, RESTART_INTERVAL);
}

static int child_await_demand(Child *child) {
    AUTO_CLOSE int set = epoll_create1(EPOLL_CLOEXEC);

    for (int i = 0; i < child->n_sockets; i++)
        if (set < 0 || epoll_ctl(set, EPOLL_CTL_ADD, child->sockets[i],
                                 &(struct epoll_event){.events = EPOLLIN}) < 0)
            return log_errno(-errno, "cannot watch the sockets of %s", child->name);
    return watch_open(&child->demand, fd_take(&set), EPOLLIN);
}

static void child_on_restart(Alarm *alarm) {
    Child *child = CONTAINER_OF(alarm, Child, restart);

    if ((child->is_on_demand ? child_await_demand : child_start)(child) < 0)
        alarm_set(alarm, RESTART_INTERVAL);
}

static void child_on_exit(Child *child, int status) {
    Supervisor *s = child->supervisor;
    usec_t lifetime = clock_now() - child->started;
    ExitText text;

    child->pid = 0;
    if (child->removed) {
        child_free(child);
    } else if (s->phase == PHASE_STARTING) {
        log_error("%s %s while starting", child->name, exit_describe(status, &text));
        supervisor_stop(s, EXIT_FAILURE);
    } else if (s->phase == PHASE_RUNNING) {
        log_line(status == 0 ? LOG_INFO : LOG_WARNING, "%s %s, and is started again", child->name,
                 exit_describe(status, &text));
        alarm_set(&child->restart,
                  status == 0 ? 0 : RESTART_INTERVAL - MIN(lifetime, RESTART_INTERVAL));
    } else if (WIFEXITED(status) && WEXITSTATUS(status) != 0) {
        log_error("%s %s while stopping", child->name, exit_describe(status, &text));
        s->status = EXIT_FAILURE;
    }
}

static int supervisor_on_child(sd_event_source *source, const struct signalfd_siginfo *info,
                               void *userdata) {
    Supervisor *s = userdata;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == s->workspace->janitor)
            s->workspace->janitor = 0;
        LIST_FOREACH(Child, child, &s->children, node)
            if (child->pid == pid)
                child_on_exit(child, status);
    }

    /* Kill what a dead child has left behind, such as nginx's workers. */
    process_tree_signal(SIGKILL, is_spared, s);
    if (s->phase >= PHASE_STOPPING)
        supervisor_continue_stop(s);
    return 0;
}

static void supervisor_count_ready(Supervisor *s) {
    if (s->phase != PHASE_STARTING || --s->n_unready > 0)
        return;
    s->phase = PHASE_RUNNING;
    /* Enable socket activation only now, or its READY=1 could be counted for another daemon. */
    LIST_FOREACH(Child, child, &s->children, node)
        if (child->is_on_demand)
            child_on_restart(&child->restart);
    sd_notify(false, "READY=1");
    s->ready(s->userdata);
}

static void supervisor_on_notification(Task *task) {
    Supervisor *s = CONTAINER_OF(task, Supervisor, notifications.task);
    char text[256];

    for (ssize_t size; (size = read(s->notifications.fd, text, sizeof text)) >= 0;)
        if (slice_starts_with((Slice){text, size}, SLICE("READY=1")))
            supervisor_count_ready(s);
}

/* The first file written in the workspace after ours is nginx's pid file, once nginx is set up. */
static void supervisor_on_pid_file(Task *task) {
    Supervisor *s = CONTAINER_OF(task, Supervisor, pid_file.task);

    watch_close(&s->pid_file);
    supervisor_count_ready(s);
}

static int supervisor_set_up(Supervisor *s) {
    AUTO_BUFFER Buffer variable = {0};
    int r;

    buffer_printf(&variable, "NOTIFY_SOCKET=%s/" NOTIFY_SOCKET, s->workspace->path);
    if (variable.failed || strv_extend(&s->env, environ) < 0 ||
        strv_env_put(&s->env, variable.data) < 0)
        return -ENOMEM;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -errno;

    /* Under nohup, a hang-up is to be ignored. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN &&
        (r = loop_on_signal(SIGHUP, supervisor_on_stop, s)) < 0)
        return r;
    if ((r = loop_on_signal(SIGCHLD, supervisor_on_child, s)) < 0 ||
        (r = workspace_bind(s->workspace, NOTIFY_SOCKET, SOCK_DGRAM)) < 0)
        return r;
    return watch_open(&s->notifications, r, EPOLLIN);
}

int supervisor_new(Workspace *workspace, Supervisor **supervisor) {
    CLEANUP(supervisor_free) Supervisor *s = calloc(1, sizeof *s);
    int r;

    if (!s)
        return log_errno(-ENOMEM, "cannot start");
    s->workspace = workspace;
    list_init(&s->children);
    watch_init(&s->notifications, supervisor_on_notification);
    watch_init(&s->pid_file, supervisor_on_pid_file);

    if ((r = daemon_open(supervisor_on_stop, s)) < 0)
        return r;
    if ((r = supervisor_set_up(s)) < 0)
        return log_errno(r, "cannot start");
    *supervisor = TAKE_PTR(s);
    return 0;
}

static Child *child_new(Supervisor *s, Role role, const char *name, char *const *argv) {
    Child *child = malloc(sizeof *child);
    int r = -ENOMEM;

    if (child) {
        *child = (Child){.supervisor = s, .role = role, .name = strdup(name)};
        list_init(&child->node);
        watch_init(&child->demand, child_on_demand);
        if (child->name && (r = strv_extend(&child->argv, argv)) == 0 &&
            (r = alarm_init(&child->restart, child_on_restart)) >= 0) {
            list_append(&s->children, &child->node);
            return child;
        }
        child_free(child);
    }
    log_errno(r, "cannot start %s", name);
    return NULL;
}

int supervisor_add_nginx(Supervisor *s, char *const *argv, int socket, int other_socket) {
    Child *child = child_new(s, ROLE_NGINX, "nginx", argv);

    if (!child) {
        fd_close(&socket);
        fd_close(&other_socket);
        return -ENOMEM;
    }
    child->sockets[child->n_sockets++] = socket;
    if (other_socket >= 0)
        child->sockets[child->n_sockets++] = other_socket;
    return 0;
}

int supervisor_add_daemon(Supervisor *s, const char *name, char *const *argv,
                          char *const *sockets) {
    Child *child = child_new(s, ROLE_DAEMON, name, argv);
    int r = child ? strv_extend(&child->socket_names, sockets) : -ENOMEM;

    for (; r >= 0 && *sockets; sockets++)
        if ((r = workspace_bind(s->workspace, *sockets, SOCK_STREAM)) >= 0)
            child->sockets[child->n_sockets++] = r;
    if (r >= 0 && s->phase == PHASE_RUNNING)
        r = child_start(child);
    if (r < 0) {
        supervisor_remove(s, name);
        return r;
    }
    s->n_unready++;
    return 0;
}

int supervisor_add_daemon_on_demand(Supervisor *s, const char *name, char *const *argv,
                                    char *const *sockets) {
    int r = supervisor_add_daemon(s, name, argv, sockets);

    if (r < 0)
        return r;
    CONTAINER_OF(s->children.prev, Child, node)->is_on_demand = true;
    s->n_unready--;
    return 0;
}

int supervisor_add_sink(Supervisor *s, const char *name, char *const *argv, char *const *sockets) {
    int r = supervisor_add_daemon_on_demand(s, name, argv, sockets);

    if (r == 0)
        CONTAINER_OF(s->children.prev, Child, node)->role = ROLE_SINK;
    return r;
}

int supervisor_set_argv(Supervisor *s, const char *name, char *const *argv) {
    AUTO_STRV char **copy = NULL;
    int r = strv_extend(&copy, argv);

    LIST_FOREACH(Child, child, &s->children, node)
        if (r == 0 && !child->removed && strcmp(child->name, name) == 0) {
            strv_clear(&child->argv);
            child->argv = TAKE_PTR(copy);
            break;
        }
    return r;
}

void supervisor_remove(Supervisor *s, const char *name) {
    LIST_FOREACH(Child, child, &s->children, node) {
        if (child->removed || strcmp(child->name, name) != 0)
            continue;
        for (char **socket = child->socket_names; socket && *socket; socket++)
            workspace_remove(s->workspace, *socket);
        child_retire(child);
        child->removed = true;
        if (child->pid > 0)
            kill(child->pid, SIGTERM);
        else
            child_free(child);
    }
}

bool supervisor_has_started(const Supervisor *s, const char *name) {
    LIST_FOREACH(Child, child, &s->children, node)
        if (child->pid > 0 && strcmp(child->name, name) == 0)
            return true;
    return false;
}

bool supervisor_start_now(Supervisor *s, const char *name) {
    LIST_FOREACH(Child, child, &s->children, node)
        if (child->demand.fd >= 0 && strcmp(child->name, name) == 0)
            child_on_demand(&child->demand.task);
    return true;
}

bool supervisor_is_running(const Supervisor *s) {
    return s->phase == PHASE_RUNNING;
}

/* Without inotify we cannot tell when nginx is up, but its socket queues early clients anyway. */
static void supervisor_watch_pid_file(Supervisor *s) {
    AUTO_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd >= 0 && inotify_add_watch(fd, s->workspace->path, IN_CLOSE_WRITE) >= 0 &&
        watch_open(&s->pid_file, fd_take(&fd), EPOLLIN) >= 0)
        s->n_unready++;
}

int supervisor_run(Supervisor *s, void (*ready)(void *userdata), void *userdata) {
    s->ready = ready;
    s->userdata = userdata;
    supervisor_watch_pid_file(s);
    LIST_FOREACH(Child, child, &s->children, node)
        if (s->phase == PHASE_STARTING && !child->is_on_demand && child_start(child) < 0)
            supervisor_stop(s, EXIT_FAILURE);
    return loop_run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void supervisor_free(Supervisor **supervisor) {
    Supervisor *s = TAKE_PTR(*supervisor);

    if (!s)
        return;
    LIST_FOREACH(Child, child, &s->children, node)
        child_free(child);
    watch_close(&s->notifications);
    watch_close(&s->pid_file);
    strv_clear(&s->env);
    free(s);
    loop_close();
}
