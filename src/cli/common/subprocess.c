#include "cli/common/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/path.h"
#include "lib/base/spawn.h"

#define OUTPUT_MAX (64 * MIB)

typedef enum ErrorOutput { ERRORS_SHOWN, ERRORS_DISCARDED, ERRORS_CAPTURED } ErrorOutput;

static bool run(char *const *argv, Buffer *output, ErrorOutput errors, bool is_own) {
    AUTO_FREE char *path = NULL;
    int ends[2] = {-1, -1}, status = -1;

    if (path_find_command(argv[0], "/usr/sbin:/usr/bin:/sbin:/bin", NULL, &path) < 0 ||
        (output && pipe2(ends, O_CLOEXEC) < 0))
        return false;

    pid_t pid = spawn(&(Spawn){
        .path = path,
        .argv = argv,
        .env = environ,
        .fds = {-1, ends[1],
                errors == ERRORS_SHOWN      ? STDERR_FILENO
                : errors == ERRORS_CAPTURED ? ends[1]
                                            : -1},
        .n_fds = 3,
        .orphan_signal = is_own ? SIGTERM : 0,
    });
    fd_close(&ends[1]);
    bool complete = !output || buffer_read_fd(output, ends[0], OUTPUT_MAX) == 0;
    fd_close(&ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return complete && status == 0;
}

bool subprocess_run(char *const *argv, Buffer *output) {
    return run(argv, output, output ? ERRORS_DISCARDED : ERRORS_SHOWN, false);
}

bool subprocess_run_capturing(char *const *argv, Buffer *output) {
    return run(argv, output, ERRORS_CAPTURED, false);
}

bool subprocess_run_own(char *const *argv, Buffer *output) {
    return run(argv, output, ERRORS_SHOWN, true);
}
