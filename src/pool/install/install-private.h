#pragma once

#include <stdio.h>

#include "base/backoff.h"
#include "pool/install/install-job.h"
#include "pool/install/installations.h"
#include "pool/install/lock-file.h"

#define VERSION_SIZE 132

struct Installations {
    Pool *pool;
    Services *services;
    InstallJobs jobs;
    List all;
    List requests; /* see operator-jobs.c */
};

typedef struct Update Update;

/* What is known of later versions. */
typedef struct Lookout {
    Alarm next;
    InstallJob *job;
    usec_t looked;
    char newer[VERSION_SIZE];
    usec_t newer_since;
    char refused[VERSION_SIZE]; /* by autoUpdate, for the next reason */
    char remark[640];
} Lookout;

typedef struct Installation {
    Installations *all;
    List node;
    Service *service;
    json_object *lock;    /* as it is stored; NULL if that cannot be read */
    json_object *current; /* the record of what new processes run, or NULL */
    InstallJob *job;
    Alarm retry;
    Backoff backoff;
    usec_t failed_at;
    json_object *failure; /* the result of the latest job, if that has failed */

    Alarm sweep;
    InstallJob *sweep_job;
    Package kept; /* the latest candidate */
    Update *update;
    Lookout lookout;
} Installation;

static inline Server *server_of(const Installation *i) {
    return service_server(i->service);
}

static inline const char *installation_version(const Installation *i) {
    return json_get_string(i->current, "version");
}

static inline Installation *installation_find(const Installations *all, const char *server) {
    LIST_FOREACH(Installation, i, &all->all, node)
        if (strcmp(server_of(i)->config.name, server) == 0)
            return i;
    return NULL;
}

static inline const char *reply_pending(json_object *reply, const char *progress) {
    json_put_bool(reply, "pending", true);
    json_put_text(reply, "progress", slice_of(progress));
    return NULL;
}

/* Of a job's result, or NULL. It lasts as long as the reply. */
static inline const char *reply_failure(json_object *reply, json_object *result) {
    if (result && !json_get_bytes(result, "error").data)
        return NULL;
    json_put_lines(reply, "output", json_get_bytes(result, "output"));
    json_put_bytes(reply, "failure", json_get_bytes(result, "error"));
    return json_get_bytes(reply, "failure").data ?: "out of memory";
}

/* installation.c */

int installation_init(Installation *i);
void installation_clear(Installation *i);

/* Reads the lock, and does what it takes for the entry to run. */
void installation_settle(Installation *i);

/* Makes a record that is built the current one. `rejected` may be NULL. */
int installation_switch(Installation *i, json_object *record, const char *rejected);
void installation_sweep_soon(Installation *i);

/* Appends the ids of the packages that processes of that name have. */
int installations_list_in_use(const Installations *all, const char *server, char ***ids);

/* update.c */

typedef struct UpdatePlan {
    const char *version; /* NULL for the newest */
    bool is_rollback;
    int64_t before;
    char *const *values;
    void (*done)(Installation *i); /* NULL if an operator asks */
} UpdatePlan;

/* It replaces any earlier one. These return why they have failed, or NULL. */
const char *update_begin(Installation *i, const UpdatePlan *plan);
const char *update_switch(Installation *i, bool approves);
void update_free(Update **update);

/* See installations_update(), and "failure". NULL while it is under way. */
json_object *update_result(const Update *u);
bool update_is_awaited(const Update *u);

/* lookout.c */

int lookout_init(Installation *i);
void lookout_clear(Installation *i);
/* To be called at a reload, and at first. */
void lookout_configure(Installation *i);

static inline void lookout_note_version(Installation *i, const char *newest) {
    Lookout *l = &i->lookout;

    if (!package_version_is_later(newest, installation_version(i)))
        newest = "";
    if (strcmp(newest, l->newer) == 0)
        return;
    snprintf(l->newer, sizeof l->newer, "%s", newest);
    l->newer_since = clock_now();
}

/* Nobody's key is at hand to probe a later version with, and none has shown that this one works. */
static inline bool installation_is_unprobed(const Installation *i) {
    return access_needs_caller(&server_of(i)->config.access) &&
           !json_get_bool(i->current, "probed");
}

/* operator-jobs.c */

void operator_jobs_clear(Installations *all);
