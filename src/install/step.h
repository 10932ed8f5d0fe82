/* Runs one command of an install in a sandbox, which has the package and the host's network. */
#pragma once

#include "install/install-task.h"

/* Where npm and uv keep their downloads, below the task's draft. */
#define CACHE_DIR "cache"

typedef struct InstallStep {
    const char *doing; /* for the progress, as in "downloading" */
    char *const *argv;
    char *const *more; /* arguments after those */
    bool has_cache;
} InstallStep;

/*
 * With the task's present trust. After a failure, the result has the command's own words for it.
 * Standard output is in the task's `output`, and standard error in its `errors`.
 */
bool step_run(InstallTask *t, const InstallStep *step);

static inline bool step_has_said(const InstallTask *t, const char *words) {
    return strstr(buffer_string(&t->errors), words);
}
