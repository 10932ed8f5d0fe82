/*
 * One of telemetry's databases, and the jobs that use it. What is to be stored waits in memory, and
 * is saved by one job at a time. A question first waits until that is saved.
 */
#pragma once

#include "lib/base/backoff.h"
#include "lib/base/secret.h"
#include "lib/base/timer.h"
#include "lib/control/control.h"
#include "lib/db/db.h"

/* All but `schema` are NULL for a store that keeps nothing in memory. */
typedef struct StoreOps {
    const Schema *schema;
    bool (*has_changed)(void);
    /* Takes a snapshot of what waits. */
    void (*begin_save)(void);
    /*
     * Runs in the job, and is repeated until that succeeds. A writer numbers its saves, so that one
     * whose end was not heard counts only once.
     */
    void (*save)(const char *writer, int64_t number, json_object *outcome);
    void (*end_save)(json_object *outcome);
} StoreOps;

typedef struct Store {
    const StoreOps *ops;
    Alarm next;
    Backoff backoff;
    const char *dir, *url; /* `dir` is NULL until store_open() */
    Secret writer;
    int64_t n_saves;
    bool is_saving, is_stopping;
    bool must_repeat;     /* the last save has failed, but may have been committed */
    bool has_moved;       /* to PostgreSQL; the next save imports the SQLite file */
    List waiting, served; /* questions for the next save, and for the one in progress */
    size_t n_questions;
} Store;

int store_init(Store *s, const StoreOps *ops);
/* Accepts a zeroed Store. */
void store_clear(Store *s);

/* The arguments are as for db_choose(). */
void store_open(Store *s, const char *dir, const char *url);

bool store_has_file(const Store *s);

/* Schedules a save: soon, or with `is_urgent` at once. */
void store_note_change(Store *s, bool is_urgent);

typedef struct StoreQuestion {
    /* Runs in a job. An "error" in the reply fails the command. */
    void (*answer)(json_object *request, json_object *reply);
    /* Optional. Runs in the daemon, and may change the reply. */
    void (*answered)(json_object *reply);
    bool skips_save; /* it need not see what is still in memory */
} StoreQuestion;

/* Serves a control command. */
const char *store_ask(Store *s, const StoreQuestion *question, json_object *request,
                      json_object *reply, ControlCall *call);

/* For shutdown: tries once, right now, to save. Falls back from PostgreSQL to SQLite. */
void store_finish(Store *s);
