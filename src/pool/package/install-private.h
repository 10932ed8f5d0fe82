/* The state of installations and their updates. Only this directory includes it. */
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
    char refused[VERSION_SIZE]; /* a version that autoUpdate has refused; `remark` says why */
    char remark[640];
} UpdateCheck;

typedef struct Installation {
    Installations *all;
    List node;
    Service *service;
    json_object *lock;    /* the lock file's contents; NULL if it cannot be read */
    json_object *current; /* the record of what new processes run, or NULL */
    InstallJob *job;
    Alarm retry;
    Backoff backoff;
    usec_t failed_at;
    json_object *failure; /* the result of the latest job, if it failed */

    Alarm sweep;
    InstallJob *sweep_job;
    Package kept; /* the latest update candidate, which a sweep keeps */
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

/* Returns the error of a job's result, or NULL on success. `reply` owns the string. */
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

/* Reads the lock file, and installs or switches packages as needed for the entry to run. */
void installation_reconcile(Installation *i);

/* Makes a built record the current one. `rejected` is a version rolled back from, or NULL. */
int installation_switch(Installation *i, json_object *record, const char *rejected);
void installation_sweep_soon(Installation *i);

/* Appends the ids of the packages that the server's processes use. */
int installations_list_in_use(const Installations *all, const char *server, char ***ids);

/* update.c */

typedef struct UpdateSpec {
    const char *version; /* NULL for the newest */
    bool is_rollback;
    int64_t before;
    char *const *values;
    void (*done)(Installation *i); /* NULL if an operator has asked for the update */
} UpdateSpec;

/* Both return an error message, or NULL. update_begin() replaces any earlier update. */
const char *update_begin(Installation *i, const UpdateSpec *spec);
const char *update_switch(Installation *i, bool approves);
void update_free(Update **update);

/* Returns the reply for installations_update(), with any "failure"; NULL while under way. */
json_object *update_result(const Update *u);
bool update_is_awaited(const Update *u);

/* update-check.c */

int update_check_init(Installation *i);
void update_check_clear(Installation *i);
/* Call after creation, and at each reload. */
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

/*
 * Returns true if the server needs a caller's credentials, and has never been probed with real
 * ones. A later version cannot be probed then either.
 */
static inline bool installation_is_unprobed(const Installation *i) {
    return access_needs_caller(&server_of(i)->config.access) &&
           !jtree_get_bool(i->current, "probed");
}

/* operator-jobs.c */

void operator_jobs_clear(Installations *all);
