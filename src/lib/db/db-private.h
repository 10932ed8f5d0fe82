/* The SQLite and PostgreSQL drivers. On any failure, these functions exit the job. */
#pragma once

#include "lib/db/db.h"

_Noreturn void db_fail(const char *cause);

void sqlite_open(const char *path);
void sqlite_run_script(const char *statements);
json_object *sqlite_query(const char *const *words);
void sqlite_load_begin(const char *table, size_t n_columns);
void sqlite_load_row(const DbValue *values);
void sqlite_load_end(void);
void sqlite_close(void);

void postgres_open(const char *url);
void postgres_run_script(const char *statements);
json_object *postgres_query(const char *const *words);
void postgres_load_begin(const char *table, size_t n_columns);
void postgres_load_row(const DbValue *values);
void postgres_load_end(void);
void postgres_close(void);

/* These do nothing before db_queue_open(). */
void db_queue_open(const char *path);
void db_queue_await_connection(void);
void db_queue_await_reading(void);
void db_queue_await_writing(void);
void db_queue_leave(void);
