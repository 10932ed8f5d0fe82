#pragma once

#include <stdio.h>

#include "lib/base/backoff.h"
#include "pool/package/install-job.h"
#include "pool/package/installations.h"
#include "pool/package/lock-file.h"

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
typedef struct UpdateCheck {
    Alarm next;
    InstallJob *job;
    usec_t looked;
    char newer[VERSION_SIZE];
    usec_t newer_since;
    char refused[VERSION_SIZE]; /* by autoUpdate, for the next reason */
    char remark[640];
} UpdateCheck;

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
    UpdateCheck update_check;
} Installation;

static inline Server *server_of(const Installation *i) {
    return service_server(i->service);
}

static inline const char *installation_version(const Installation *i) {
    return jtree_get_string(i->current, "version");
}

static inline Installation *installation_find(const Installations *all, const char *server) {
    LIST_FOREACH(Installation, i, &all->all, node)
        if (strcmp(server_of(i)->config.name, server) == 0)
            return i;
    return NULL;
}

static inline const char *reply_pending(json_object *reply, const char *progress) {
    jtree_put_bool(reply, "pending", true);
    jtree_put_text(reply, "progress", slice_of(progress));
    return NULL;
}

/* Of a job's result, or NULL. It lasts as long as the reply. */
static inline const char *reply_failure(json_object *reply, json_object *result) {
    if (result && !jtree_get_bytes(result, "error").data)
        return NULL;
    jtree_put_lines(reply, "output", jtree_get_bytes(result, "output"));
    jtree_put_bytes(reply, "failure", jtree_get_bytes(result, "error"));
    return jtree_get_bytes(reply, "failure").data ?: "out of memory";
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

typedef struct UpdateSpec {
    const char *version; /* NULL for the newest */
    bool is_rollback;
    int64_t before;
    char *const *values;
    void (*done)(Installation *i); /* NULL if an operator asks */
} UpdateSpec;

/* It replaces any earlier one. These return why they have failed, or NULL. */
const char *update_begin(Installation *i, const UpdateSpec *spec);
const char *update_switch(Installation *i, bool approves);
void update_free(Update **update);

/* See installations_update(), and "failure". NULL while it is under way. */
json_object *update_result(const Update *u);
bool update_is_awaited(const Update *u);

/* update-check.c */

int update_check_init(Installation *i);
void update_check_clear(Installation *i);
/* To be called at a reload, and at first. */
void update_check_configure(Installation *i);

static inline void update_check_note_version(Installation *i, const char *newest) {
    UpdateCheck *l = &i->update_check;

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
           !jtree_get_bool(i->current, "probed");
}

/* operator-jobs.c */

void operator_jobs_clear(Installations *all);
