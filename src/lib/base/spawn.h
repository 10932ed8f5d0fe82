/* The one way to start a program. */
#pragma once

#include <signal.h>

#include "lib/base/buffer.h"

#define SPAWN_FDS_MAX 8

/*
 * The child leads a session of its own, has default signal handling, and holds no descriptor
 * but those given.
 */
typedef struct Spawn {
    const char *path;
    char *const *argv;
    char *const *env;
    const char *cwd;        /* NULL for ours */
    int fds[SPAWN_FDS_MAX]; /* become 0, 1, 2, ...; -1 is /dev/null */
    int n_fds;
    int orphan_signal;   /* sent to the child when we die; 0 for none */
    int cgroup_procs;    /* that file of the cgroup which it is to run in; 0 for ours */
    uint64_t tasks_max;  /* for all of our user's in this user namespace; 0 for no other limit */
    bool listen_fds;     /* announce the descriptors from 3 on as sd_listen_fds() expects */
    bool usual_fd_limit; /* lower the soft limit to what select() can handle */
    bool defers_stop;    /* SIGTERM is blocked, and so waits until the program is ready for it */
} Spawn;

/* Returns once the program runs, with its pid, or with the errno that kept it from running. */
pid_t spawn(const Spawn *s);

/* A file in memory with that content, so that no secret is in a command line; or a negative errno.
 */
int spawn_make_input(const Buffer *content);

typedef struct ExitText {
    char text[64];
} ExitText;

/* "exited with status 3" or "was killed by signal 9 (SIGKILL)", from a status of waitpid(). */
const char *exit_describe(int status, ExitText *storage);
