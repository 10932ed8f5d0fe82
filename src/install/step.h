/* Runs one command of an install in a sandbox, which has the package and a network. */
#pragma once

#include "install/install-task.h"

/* Where npm and uv keep their downloads, below the task's draft. */
#define CACHE_DIR "cache"

typedef struct InstallStep {
    const char *label; /* for progress messages, as in "downloading" */
    char *const *argv;
    char *const *more; /* more arguments, after `argv` */
    bool has_cache;
} InstallStep;

/*
 * Runs the step at the task's current trust. On failure, the result has the command's own error
 * text. Standard output goes to the task's `output`, and standard error to its `errors`.
 */
bool step_run(InstallTask *t, const InstallStep *step);

static inline bool step_stderr_contains(const InstallTask *t, const char *words) {
    return strstr(buffer_string(&t->errors), words);
}
