/* fork() and exec(). All programs are started through here. */
#pragma once

#include <signal.h>

#include "lib/base/buffer.h"

#define SPAWN_FDS_MAX 8

/*
 * The child leads a new session, has default signal handling, and inherits only the descriptors in
 * `fds`.
 */
typedef struct Spawn {
    const char *path;
    char *const *argv;
    char *const *env;
    const char *cwd;        /* NULL to inherit ours */
    int fds[SPAWN_FDS_MAX]; /* become 0, 1, 2, ...; -1 is /dev/null */
    int n_fds;
    int orphan_signal;   /* sent to the child when we die; 0 for none */
    int cgroup_procs;    /* descriptor of cgroup.procs of its cgroup; 0 to inherit ours */
    uint64_t tasks_max;  /* RLIMIT_NPROC, per user and user namespace; 0 to inherit */
    bool listen_fds;     /* announce the descriptors from 3 on as sd_listen_fds() expects */
    bool usual_fd_limit; /* lower the soft RLIMIT_NOFILE to what select() can handle */
    bool defers_stop;    /* block SIGTERM, so it stays pending until the program is ready */
} Spawn;

/* Blocks until the exec has succeeded or failed. Returns the pid, or a negative errno. */
pid_t spawn(const Spawn *s);

/* Returns a memfd with the content, or a negative errno. Keeps secrets off the command line. */
int spawn_make_input(const Buffer *content);

typedef struct ExitText {
    char text[64];
} ExitText;

/* "exited with status 3" or "was killed by signal 9 (SIGKILL)", from a status of waitpid(). */
const char *exit_describe(int status, ExitText *storage);
