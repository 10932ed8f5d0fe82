/*
 * Work that is done in a process of its own. A daemon's first process only starts these, so
 * whatever a job waits for, or however it fails, no other is held up.
 */
#pragma once

#include "lib/json/json-tree.h"

typedef struct JobSpec {
    const char *name; /* for jobs_count(); it is copied */

    /* In the new process. `fd` is the one below. */
    void (*run)(void *argument, int fd, json_object *outcome);

    /* In ours. `outcome` is NULL if the job has failed. */
    void (*done)(void *argument, const char *name, json_object *outcome);

    void *argument;
    int fd;           /* the only descriptor that it gets, or -1 */
    unsigned seconds; /* after which it is killed; 0 for one that only waits, and may be killed at
                         any time */
} JobSpec;

/* Logs its failure. */
int job_start(const JobSpec *what);

/* Has each job call that function in its own process, when it has run. */
void jobs_call_at_end(void (*function)(void));

size_t jobs_count(const char *name);
bool jobs_are_over(void);

/* For SIGCHLD. */
void jobs_reap(void);

/* Those that only wait, or all. They are still reaped. */
void jobs_kill(bool all);
