#include "portal/store/db.h"

#include <sqlite3.h>

#include "base/log.h"
#include "base/path.h"
#include "portal/store/schema.h"

#define DATABASE_FILE "portal.db"
#define BUSY_MSEC 10000

static struct {
    sqlite3 *connection;
    unsigned depth;
    void (*explain)(const char *cause);
} db;

void db_on_failure(void (*explain)(const char *cause)) {
    db.explain = explain;
}

void db_give_up(const char *cause) {
    log_error("%s", cause);
    if (db.explain)
        TAKE_PTR(db.explain)(cause);
    _exit(EXIT_FAILURE);
}

static void check(bool has_worked) {
    if (!has_worked)
        db_give_up(
            scratch_printf("the portal's database has failed: %s", sqlite3_errmsg(db.connection)));
}

static void run_script(const char *statements) {
    check(sqlite3_exec(db.connection, statements, NULL, NULL, NULL) == SQLITE_OK);
}

static void add_row(json_object *rows, sqlite3_stmt *statement) {
    json_object *row = json_add_object(rows, NULL);

    for (int i = 0; i < sqlite3_column_count(statement); i++)
        if (!json_put(row, sqlite3_column_name(statement, i),
                      sqlite3_column_type(statement, i) == SQLITE_INTEGER
                          ? json_object_new_int64(sqlite3_column_int64(statement, i))
                          : json_object_new_string((const char *)sqlite3_column_text(statement, i)
                                                       ?: "")))
            db_give_up("out of memory");
}

static json_object *query(const char *const *words) {
    json_object *rows = scratch_json(json_object_new_array());
    sqlite3_stmt *statement;
    int r;

    check(rows && sqlite3_prepare_v2(db.connection, words[0], -1, &statement, NULL) == SQLITE_OK);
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

static int64_t read_format(void) {
    return json_get_int(
        json_object_array_get_idx(query((const char *[]){"PRAGMA user_version", NULL}), 0),
        "user_version");
}

static void db_open(void) {
    check(sqlite3_open(scratch_take(path_join(plan.state, DATABASE_FILE)), &db.connection) ==
          SQLITE_OK);
    sqlite3_busy_timeout(db.connection, BUSY_MSEC);
    run_script("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
    if (read_format() == SCHEMA_FORMAT)
        return;

    run_script("BEGIN IMMEDIATE");
    if (read_format() > SCHEMA_FORMAT)
        db_give_up("the portal's database is from a later release");
    for (int64_t format = read_format(); format < SCHEMA_FORMAT; format++)
        run_script(schema_steps[format]);
    run_script(scratch_printf("PRAGMA user_version = %d; COMMIT", SCHEMA_FORMAT));
}

json_object *db_query(const char *const *words) {
    if (!db.connection)
        db_open();
    return query(words);
}

void db_begin(void) {
    if (db.depth++ > 0)
        return;
    db_run("BEGIN IMMEDIATE");
    db_run("UPDATE counter SET serial = serial + 1");
}

void db_commit(void) {
    if (--db.depth == 0)
        db_run("COMMIT");
}

int64_t db_serial(void) {
    return json_get_int(db_row("SELECT serial FROM counter"), "serial");
}

void db_close(void) {
    sqlite3_close(TAKE_PTR(db.connection));
}
