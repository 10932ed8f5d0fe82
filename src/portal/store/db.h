/*
 * The job's connection to the database, which is opened when it is first needed.
 *
 * No call returns a failure. The job ends instead, which undoes its transaction, so no code can
 * take a query that has failed for one that has found nothing.
 */
#pragma once

#include "portal/store/plan.h"

/* It is told the cause, just before the job ends. */
void db_on_failure(void (*explain)(const char *cause));
_Noreturn void db_give_up(const char *cause);

/* A statement and its values for $1, $2 and so on. The rows are scratch objects, by column. */
json_object *db_query(const char *const *words);
#define db_rows(...) db_query((const char *[]){__VA_ARGS__, NULL})
#define db_run(...) ((void)db_rows(__VA_ARGS__))

/* The first row, or NULL. */
#define db_row(...) json_object_array_get_idx(db_rows(__VA_ARGS__), 0)

/* Every change is inside a transaction, and those run one at a time. They may nest. */
void db_begin(void);
void db_commit(void);

/* Transactions are numbered. Inside one this is its own number, and otherwise the last one's. */
int64_t db_serial(void);

void db_close(void);
