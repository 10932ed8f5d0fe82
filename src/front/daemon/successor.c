#include "front/daemon/successor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"

#define SUCCESSOR_VARIABLE "MCP_RELAY_SUCCESSOR"
#define REQUEST_MAX (128 * MIB)

static void on_report(Task *task) {
    Successor *s = CONTAINER_OF(task, Successor, report.task);
    char byte;
    ssize_t size = read(s->report.fd, &byte, 1);

    if (size < 0 && errno == EAGAIN)
        return;
    watch_close(&s->report);
    /* What we would say from now on is not true of the service. */
    if (size == 1)
        unsetenv("NOTIFY_SOCKET");
    s->started(s, size == 1);
}

void successor_init(Successor *s, void (*started)(Successor *successor, bool is_serving)) {
    watch_init(&s->report, on_report);
    s->started = started;
}

void successor_clear(Successor *s) {
    if (s->started)
        watch_close(&s->report);
}

int successor_start(Successor *s, char **argv, const Listener *listener, json_object *request) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_STRV char **env = NULL;
    int ends[2];

    if (s->report.fd >= 0)
        return -EALREADY;
    jtree_write(&text, request);
    if (text.failed || strv_extend(&env, environ) < 0 ||
        strv_env_put(&env, SUCCESSOR_VARIABLE "=1") < 0)
        return -ENOMEM;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;

    AUTO_CLOSE int reader = ends[0], writer = ends[1], input = spawn_make_input(&text);
    Spawn how = {argv[0], argv, env, .fds = {input, writer, STDERR_FILENO}, .listen_fds = true};
    how.n_fds = 3 + listener_list_sockets(listener, how.fds + 3, SPAWN_FDS_MAX - 3);

    /* Our child exits at once, and we have no other. */
    signal(SIGCHLD, SIG_IGN);
    pid_t pid = input < 0 ? input : spawn(&how);
    return pid < 0 ? pid : watch_open(&s->report, fd_take(&reader), EPOLLIN);
}

json_object *successor_take_over(void) {
    AUTO_BUFFER Buffer text = {0};
    char own[24];

    if (!getenv(SUCCESSOR_VARIABLE))
        return NULL;

    /* As an orphan we become the service manager's child, so that it sees us exit. */
    pid_t child = fork();
    if (child != 0)
        _exit(child < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    snprintf(own, sizeof own, "%d", getpid());
    setenv("LISTEN_PID", own, true);
    unsetenv("WATCHDOG_PID");

    json_object *request = buffer_read_fd(&text, STDIN_FILENO, REQUEST_MAX) == 0
                               ? jtree_parse(buffer_slice(&text))
                               : NULL;
    if (!request) {
        log_error("cannot read the configuration from the old front");
        exit(EXIT_FAILURE);
    }
    return request;
}

void successor_report(void) {
    if (!getenv(SUCCESSOR_VARIABLE))
        return;
    sd_notifyf(false, "MAINPID=%d", getpid());
    if (write(STDOUT_FILENO, "", 1) < 0)
        log_errno(-errno, "cannot tell the old front to stop");
    /* This closes the pipe, and the copy of the tokens' hashes. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(STDERR_FILENO, STDIN_FILENO);
}
