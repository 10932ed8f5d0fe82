#include <sqlite3.h>

#include "lib/db/db-private.h"

#define BUSY_MSEC 10000

static sqlite3 *connection;
static sqlite3_stmt *load;

static void check(bool has_worked) {
    if (!has_worked)
        db_fail(sqlite3_errmsg(connection));
}

void sqlite_run_script(const char *statements) {
    check(sqlite3_exec(connection, statements, NULL, NULL, NULL) == SQLITE_OK);
}

void sqlite_open(const char *path) {
    /* Whoever uses a database has one thread, and a lock for each allocation slows a bulk load. */
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    check(sqlite3_open(path, &connection) == SQLITE_OK);
    sqlite3_busy_timeout(connection, BUSY_MSEC);
    sqlite_run_script("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
}

static void add_row(json_object *rows, sqlite3_stmt *statement) {
    json_object *row = jtree_add_object(rows, NULL);

    for (int i = 0; i < sqlite3_column_count(statement); i++)
        if (!jtree_put(row, sqlite3_column_name(statement, i),
                       sqlite3_column_type(statement, i) == SQLITE_INTEGER
                           ? json_object_new_int64(sqlite3_column_int64(statement, i))
                           : json_object_new_string((const char *)sqlite3_column_text(statement, i)
                                                        ?: "")))
            db_fatal("out of memory");
}

json_object *sqlite_query(const char *const *words) {
    json_object *rows = scratch_json(json_object_new_array());
    sqlite3_stmt *statement;
    int r;

    check(rows && sqlite3_prepare_v2(connection, words[0], -1, &statement, NULL) == SQLITE_OK);
    for (int i = 1; words[i]; i++)
        check(sqlite3_bind_text(statement,
                                sqlite3_bind_parameter_index(statement, scratch_printf("$%d", i)),
                                words[i], -1, SQLITE_STATIC) == SQLITE_OK);
    while ((r = sqlite3_step(statement)) == SQLITE_ROW)
        add_row(rows, statement);
    check(r == SQLITE_DONE);
    sqlite3_finalize(statement);
    return rows;
}

void sqlite_load_begin(const char *table, size_t n_columns) {
    const char *places = "?";

    while (--n_columns > 0)
        places = scratch_printf("%s, ?", places);
    check(sqlite3_prepare_v2(connection,
                             scratch_printf("INSERT INTO %s VALUES (%s)", table, places), -1, &load,
                             NULL) == SQLITE_OK);
}

void sqlite_load_row(const DbValue *values) {
    for (int i = 0, n = sqlite3_bind_parameter_count(load); i < n; i++)
        check((values[i].text.data
                   ? sqlite3_bind_text(load, i + 1, values[i].text.data, (int)values[i].text.size,
                                       SQLITE_STATIC)
                   : sqlite3_bind_int64(load, i + 1, values[i].number)) == SQLITE_OK);
    check(sqlite3_step(load) == SQLITE_DONE);
    sqlite3_reset(load);
}

void sqlite_load_end(void) {
    sqlite3_finalize(TAKE_PTR(load));
}

void sqlite_close(void) {
    sqlite3_close(TAKE_PTR(connection));
}
