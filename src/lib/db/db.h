/*
 * The job's connection to the database, which is opened when it is first needed.
 *
 * No call returns a failure. The job ends instead, which undoes its transaction, so no code can
 * take a query that has failed for one that has found nothing.
 */
#pragma once

#include "lib/job/scratch.h"

typedef struct Schema {
    const char *name;         /* of its file without ".db", and in PostgreSQL's table of formats */
    const char *title;        /* for messages, as in "the portal's database" */
    const char *const *steps; /* each leads from one format to the next, on either database */
    int format;

    /* Moves what is in the SQLite file to PostgreSQL, with db_copy(). False if it would clash. */
    bool (*adopt)(void);
} Schema;

/* For the jobs that follow. With no `url` for PostgreSQL, it is SQLite in `dir`. All is
 * borrowed. */
void db_choose(const Schema *schema, const char *dir, const char *url);
bool db_is_shared(void);

/* For Schema.adopt. `on_conflict` ends the INSERT. */
void db_copy(const char *table, const char *on_conflict);

/* For Schema.adopt: whether the file has come from db_export(). */
bool db_file_is_export(void);
/* Appends a SQLite file with all that a shared one holds, as of one moment. It closes the database.
 */
void db_export(Buffer *out);

/* It is told the cause, just before the job ends. */
void db_on_failure(void (*explain)(const char *cause));
_Noreturn void db_give_up(const char *cause);

/* A statement and its values for $1, $2 and so on. The rows are scratch objects, by column. */
json_object *db_query(const char *const *words);
#define db_rows(...) db_query((const char *[]){__VA_ARGS__, NULL})
#define db_run(...) ((void)db_rows(__VA_ARGS__))

/* The first row, or NULL. */
#define db_row(...) json_object_array_get_idx(db_rows(__VA_ARGS__), 0)

/* For a schema with a table "counter": transactions that run one at a time. They may nest. */
void db_begin(void);
void db_commit(void);

/* Transactions are numbered. Inside one this is its own number, and otherwise the last one's. */
int64_t db_serial(void);

/* For a shared one: returns after a NOTIFY on a channel that has had LISTEN, or after that long. */
void db_await_notice(int msec);

void db_close(void);
