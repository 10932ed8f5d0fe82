#include "lib/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"

static void reset_signals(bool defers_stop) {
    sigset_t blocked;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&blocked);
    if (defers_stop)
        sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static int arrange_descriptors(const Spawn *s) {
    int moved[SPAWN_FDS_MAX];

    /* Move them out of the way first, since a source may have the number of another's target. */
    for (int i = 0; i < s->n_fds; i++) {
        int fd = s->fds[i] >= 0 ? s->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);

        if (fd < 0 || (moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, SPAWN_FDS_MAX)) < 0)
            return -errno;
    }
    for (int i = 0; i < s->n_fds; i++)
        if (dup2(moved[i], i) < 0)
            return -errno;

    /* Our own descriptors are all close-on-exec. This covers those that we inherited. */
    if (close_range(s->n_fds, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        for (int fd = s->n_fds; fd < FD_SETSIZE; fd++)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    return 0;
}

static int limit_tasks(uint64_t most) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_NPROC, &limit) < 0)
        return -errno;
    limit = (struct rlimit){MIN(limit.rlim_cur, most), MIN(limit.rlim_max, most)};
    return setrlimit(RLIMIT_NPROC, &limit) < 0 ? -errno : 0;
}

static void lower_descriptor_limit(void) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = MIN(limit.rlim_cur, FD_SETSIZE);
    setrlimit(RLIMIT_NOFILE, &limit);
}

#define LISTEN_PID "LISTEN_PID="

/* Leaves room for the child to fill in its pid. */
static int make_listen_env(const Spawn *s, char ***env) {
    char count[32];

    snprintf(count, sizeof count, "LISTEN_FDS=%d", s->n_fds - 3);

    int r = strv_extend(env, s->env) ?: strv_env_put(env, count);
    return r ?: strv_env_put(env, LISTEN_PID "0000000000");
}

static void fill_in_listen_pid(char **env) {
    Decimal storage;
    Slice pid = decimal_format(&storage, (uint64_t)getpid());

    for (; *env; env++)
        if (slice_starts_with(slice_of(*env), SLICE(LISTEN_PID))) {
            slice_copy_to(*env + strlen(LISTEN_PID), pid);
            (*env)[strlen(LISTEN_PID) + pid.size] = '\0';
        }
}

/*
 * Returns only on failure. The parent may have other threads, and the child would deadlock on locks
 * that they hold, so this makes only async-signal-safe calls.
 */
static int exec_child(const Spawn *s, char **listen_env, pid_t parent) {
    int r;

    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, s->orphan_signal) < 0)
        return -errno;
    if (s->orphan_signal != 0 && getppid() != parent)
        return -ESRCH;
    reset_signals(s->defers_stop);

    if (s->cgroup_procs > 0 && write(s->cgroup_procs, "0", 1) < 0)
        return -errno;
    if ((s->tasks_max > 0 && (r = limit_tasks(s->tasks_max)) < 0) ||
        (r = arrange_descriptors(s)) < 0)
        return r;
    if (s->usual_fd_limit)
        lower_descriptor_limit();
    if (s->cwd && chdir(s->cwd) < 0)
        return -errno;

    if (listen_env)
        fill_in_listen_pid(listen_env);
    execve(s->path, s->argv, listen_env ?: s->env);
    return -errno;
}

pid_t spawn(const Spawn *s) {
    AUTO_STRV char **listen_env = NULL;
    pid_t parent = getpid();
    int report[2], error;

    if (s->listen_fds && make_listen_env(s, &listen_env) < 0)
        return -ENOMEM;
    if (pipe2(report, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int reader = report[0];
    AUTO_CLOSE int writer = fcntl(report[1], F_DUPFD_CLOEXEC, SPAWN_FDS_MAX);
    error = -errno;
    close(report[1]);
    if (writer < 0)
        return error;

    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        error = exec_child(s, listen_env, parent);
        _exit(write(writer, &error, sizeof error) < 0 ? 126 : 127);
    }

    fd_close(&writer);
    if (TEMP_FAILURE_RETRY(read(reader, &error, sizeof error)) != sizeof error)
        return pid;
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return error;
}

int spawn_make_input(const Buffer *content) {
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    return !content->failed && pwrite(fd, content->data, content->size, 0) == (ssize_t)content->size
               ? fd_take(&fd)
               : -ENOMEM;
}

const char *exit_describe(int status, ExitText *storage) {
    if (WIFSIGNALED(status)) {
        const char *name = sigabbrev_np(WTERMSIG(status));

        snprintf(storage->text, sizeof storage->text, "was killed by signal %d (SIG%s)",
                 WTERMSIG(status), name ? name : "RT");
    } else
        snprintf(storage->text, sizeof storage->text, "exited with status %d", WEXITSTATUS(status));
    return storage->text;
}
