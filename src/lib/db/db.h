/*
 * A job's connection to the database (SQLite or PostgreSQL), opened on first use.
 *
 * No function returns an error. The job exits instead, which rolls back its transaction, so no code
 * can mistake a failed query for an empty result.
 */
#pragma once

#include "lib/job/scratch.h"

typedef struct Schema {
    const char *name;  /* the file name without ".db", and the key in PostgreSQL's "formats" */
    const char *title; /* for messages, as in "the portal's database" */
    const char *const *steps; /* migrations from each format to the next, for both databases */
    int format;

    /* Moves the SQLite file's data to PostgreSQL, with db_copy(). Returns false on a conflict. */
    bool (*adopt)(void);
} Schema;

/*
 * Selects the database for later jobs: PostgreSQL at `url`, or if that is NULL, SQLite in `dir`.
 * All arguments are borrowed.
 */
void db_choose(const Schema *schema, const char *dir, const char *url);
bool db_is_shared(void);
/* Returns false if it is a file that has yet to be made, which a query would do. */
bool db_exists(void);

/* The connections to PostgreSQL that a node's queueing jobs have at one time. */
#define DB_CONNECTIONS_MAX 6

typedef enum DbQueueing {
    DB_QUEUES_NEVER,
    DB_QUEUES_FOR_FILE, /* for a job of which there is only one, and which others wait for */
    DB_QUEUES_ALWAYS,
} DbQueueing;

/* Says for what this job waits its turn among the node's others. Call before the first query. */
void db_set_queueing(DbQueueing queueing);
/* Call before waiting for something else, so that another job can have the connection. */
void db_yield(void);

/* For Schema.adopt. `on_conflict` is appended to the INSERT. */
void db_copy(const char *table, const char *on_conflict);

/* For Schema.adopt, and a table of any size. Copies it into another with the same columns. */
void db_copy_in_bulk(const char *table, const char *into);

/* For Schema.adopt. Returns true if the file was made by db_export(). */
bool db_file_is_export(void);
/*
 * Writes a consistent snapshot of the PostgreSQL database into an empty file, as SQLite. Unlinks
 * the file as soon as it is open, so keep a descriptor. Closes the database.
 */
void db_export(const char *path);

/* `explain` is called with the cause of a failure, just before the job exits. */
void db_on_failure(void (*explain)(const char *cause));
_Noreturn void db_fatal(const char *cause);

/*
 * Runs words[0], with the remaining words as $1, $2 and so on. Returns an array of rows in scratch
 * memory, each an object keyed by column name.
 */
json_object *db_query(const char *const *words);
#define db_rows(...) db_query((const char *[]){__VA_ARGS__, NULL})
#define db_run(...) ((void)db_rows(__VA_ARGS__))

/* The first row, or NULL. */
#define db_row(...) json_object_array_get_idx(db_rows(__VA_ARGS__), 0)

/* Text, or if that is absent a number. Text must be UTF-8 with no NUL. */
typedef struct DbValue {
    Slice text;
    int64_t number;
} DbValue;

/* Inserts many whole rows, within a transaction. No query may come between the first and the last.
 */
void db_load_begin(const char *table, size_t n_columns);
void db_load_row(const DbValue *values);
void db_load_end(void);

/* Begins a transaction in which nobody else writes to the table. End it with a COMMIT. */
void db_begin_alone(const char *table);

/* Transactions that run one at a time, and may nest. The schema needs a table "counter". */
void db_begin(void);
void db_commit(void);
/* Returns true once this job has sent a COMMIT, even one that has failed. */
bool db_may_have_committed(void);
/* Resets that, after transactions that have only kept the books. */
void db_forget_commits(void);

/* Returns the serial number of the current transaction or, outside one, of the last. */
int64_t db_serial(void);

/* PostgreSQL only. Blocks until a NOTIFY arrives on a channel with LISTEN, or for `msec`. */
void db_await_notice(int msec);

void db_close(void);
