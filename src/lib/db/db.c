#include <errno.h>
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/db/db-private.h"
#include "lib/job/job.h"

#define COLUMNS_MAX 32
#define ROWS_AT_ONCE "500"
/* The application_id of a file from db_export(). */
#define EXPORT_ID "1296257090"

/* An advisory lock that serializes migrations when nodes start together. The value is arbitrary. */
#define SCHEMA_LOCK "7884228160402252153"

static struct {
    const Schema *schema;
    const char *dir, *url;
    bool is_open, has_sent_commit;
    unsigned depth;
    DbQueueing queueing;
    void (*explain)(const char *cause);
} db;

void db_choose(const Schema *schema, const char *dir, const char *url) {
    db.schema = schema;
    db.dir = dir;
    db.url = url;
    jobs_call_at_end(db_close);
}

bool db_is_shared(void) {
    return db.url;
}

void db_set_queueing(DbQueueing queueing) {
    db.queueing = queueing;
}

void db_yield(void) {
    if (db.url && db.queueing == DB_QUEUES_ALWAYS && db.depth == 0)
        db_close();
}

void db_on_failure(void (*explain)(const char *cause)) {
    db.explain = explain;
}

void db_fatal(const char *cause) {
    log_error("%s", cause);
    if (db.explain)
        TAKE_PTR(db.explain)(cause);
    _exit(EXIT_FAILURE);
}

void db_fail(const char *cause) {
    db_fatal(scratch_printf("%s has failed: %s", db.schema->title, cause));
}

static const char *file_path(void) {
    return scratch_printf("%s/%s.db", db.dir, db.schema->name);
}

bool db_exists(void) {
    return db.url || access(file_path(), F_OK) == 0;
}

static void migrate(int64_t format, void (*run_script)(const char *statements)) {
    if (format > db.schema->format)
        db_fatal(scratch_printf("%s is from a later release", db.schema->title));
    for (; format < db.schema->format; format++)
        run_script(db.schema->steps[format]);
}

static int64_t format_of_file(void) {
    return jtree_get_int(
        json_object_array_get_idx(sqlite_query((const char *[]){"PRAGMA user_version", NULL}), 0),
        "user_version");
}

static void open_file(void) {
    sqlite_open(file_path());
    if (format_of_file() == db.schema->format)
        return;
    sqlite_run_script("BEGIN IMMEDIATE");
    migrate(format_of_file(), sqlite_run_script);
    sqlite_run_script(scratch_printf("PRAGMA user_version = %d; COMMIT", db.schema->format));
}

static int64_t shared_format(void) {
    if (!db_row("SELECT 1 WHERE to_regclass('formats') IS NOT NULL"))
        return 0;
    return jtree_get_int(db_row("SELECT version FROM formats WHERE name = $1", db.schema->name),
                         "version");
}

static void insert_rows(json_object *rows, const char *table, const char *on_conflict,
                        json_object *(*query)(const char *const *words)) {
    JTREE_FOREACH(row, rows) {
        const char *words[COLUMNS_MAX + 2] = {0}, *places = "";
        int n = 0;
        json_object_iter column;

        json_object_object_foreachC(row, column) {
            if (++n > COLUMNS_MAX)
                db_fail("a table has too many columns");
            words[n] = json_object_get_string(column.val);
            places = scratch_printf("%s%s$%d", places, n > 1 ? ", " : "", n);
        }
        words[0] = scratch_printf("INSERT INTO %s VALUES (%s) %s", table, places, on_conflict);
        query(words);
    }
}

void db_copy(const char *table, const char *on_conflict) {
    insert_rows(sqlite_query((const char *[]){scratch_printf("SELECT * FROM %s", table), NULL}),
                table, on_conflict, postgres_query);
}

static void load_rows(json_object *rows, const char *table, bool is_shared) {
    size_t n_columns = (size_t)json_object_object_length(json_object_array_get_idx(rows, 0));

    if (n_columns > COLUMNS_MAX)
        db_fail("a table has too many columns");
    (is_shared ? postgres_load_begin : sqlite_load_begin)(table, n_columns);
    JTREE_FOREACH(row, rows) {
        DbValue values[COLUMNS_MAX], *next = values;
        json_object_iter column;

        json_object_object_foreachC(row, column) *next++ =
            (DbValue){jtree_get_bytes(row, column.key), jtree_get_int(row, column.key)};
        (is_shared ? postgres_load_row : sqlite_load_row)(values);
    }
    (is_shared ? postgres_load_end : sqlite_load_end)();
}

void db_copy_in_bulk(const char *table, const char *into) {
    ScratchMark mark = scratch_mark();

    for (int64_t last = 0;; scratch_release_to(mark)) {
        json_object *rows = sqlite_query((const char *[]){
            scratch_printf(
                "SELECT rowid, * FROM %s WHERE rowid > $1 ORDER BY rowid LIMIT " ROWS_AT_ONCE,
                table),
            scratch_number(last), NULL});

        if (jtree_length(rows) == 0)
            return;
        JTREE_FOREACH(row, rows) {
            last = jtree_get_int(row, "rowid");
            json_object_object_del(row, "rowid");
        }
        load_rows(rows, into, true);
    }
}

bool db_file_is_export(void) {
    return jtree_length(sqlite_query((const char *[]){
               "SELECT 1 FROM pragma_application_id WHERE application_id = " EXPORT_ID, NULL})) > 0;
}

static void export_table(const char *table) {
    sqlite_run_script(scratch_printf("DELETE FROM %s", table));
    db_run(scratch_printf("DECLARE part CURSOR FOR SELECT * FROM %s", table));
    for (json_object *rows; jtree_length(rows = db_rows("FETCH " ROWS_AT_ONCE " FROM part")) > 0;
         scratch_release())
        load_rows(rows, table, false);
    db_run("CLOSE part");
}

void db_export(const char *path) {
    AUTO_STRV char **tables = NULL;

    sqlite_open(path);
    sqlite_run_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    unlink(path);
    if (access(file_path(), F_OK) == 0)
        db_fatal(scratch_printf(
            "%s has yet to be moved to PostgreSQL; the relay does that when it starts",
            file_path()));
    db_run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    sqlite_run_script("BEGIN");
    migrate(0, sqlite_run_script);
    sqlite_run_script(scratch_printf("PRAGMA user_version = %d; PRAGMA application_id = " EXPORT_ID,
                                     db.schema->format));
    JTREE_FOREACH(row,
                  sqlite_query((const char *[]){
                      "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid", NULL}))
        if (strv_push(&tables, jtree_get_bytes(row, "name")) < 0)
            db_fatal("out of memory");
    for (char **table = tables; table && *table; table++)
        export_table(*table);
    sqlite_run_script("COMMIT");
    db_close();
}

/* The file is kept either way, renamed to show whether it was moved. */
static void adopt_file(void) {
    open_file();

    bool is_moved = db.schema->adopt();
    const char *kept = scratch_printf("%s.%s", file_path(), is_moved ? "moved" : "unused");
    sqlite_close();
    /* Hold the lock until the file has been renamed. */
    postgres_run_script("SELECT pg_advisory_lock(" SCHEMA_LOCK "); COMMIT");
    if (rename(file_path(), kept) < 0)
        db_fail(strerror(errno));
    postgres_run_script("SELECT pg_advisory_unlock_all()");
    if (is_moved)
        log_info("%s has been moved to PostgreSQL; the file is kept as %s", db.schema->title, kept);
    else
        log_warning(
            "%s is not moved to PostgreSQL, which is in use already; the file is kept as %s",
            db.schema->title, kept);
}

static void open_shared(void) {
    postgres_open(db.url);
    if (shared_format() == db.schema->format && access(file_path(), F_OK) < 0)
        return;

    postgres_run_script(
        "BEGIN; SELECT pg_advisory_xact_lock(" SCHEMA_LOCK ");"
        "CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version BIGINT NOT NULL)");
    migrate(shared_format(), postgres_run_script);
    db_run("INSERT INTO formats VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = "
           "excluded.version",
           db.schema->name, scratch_number(db.schema->format));
    if (access(file_path(), F_OK) == 0)
        adopt_file();
    else
        db_run("COMMIT");
}

static void join_queue(void) {
    if (db.queueing >= (db.url ? DB_QUEUES_ALWAYS : DB_QUEUES_FOR_FILE))
        db_queue_open(scratch_printf("%s/%s.lock", db.dir, db.schema->name));
}

json_object *db_query(const char *const *words) {
    bool was_open = db.is_open, is_reader = !db.url && db.depth == 0;

    db.is_open = true;
    if (!was_open)
        join_queue();
    if (is_reader)
        db_queue_await_reading();
    else if (db.url && !was_open)
        db_queue_await_connection();
    if (!was_open)
        (db.url ? open_shared : open_file)();

    json_object *rows = (db.url ? postgres_query : sqlite_query)(words);
    if (is_reader)
        db_queue_leave();
    return rows;
}

void db_load_begin(const char *table, size_t n_columns) {
    (db.url ? postgres_load_begin : sqlite_load_begin)(table, n_columns);
}

void db_load_row(const DbValue *values) {
    (db.url ? postgres_load_row : sqlite_load_row)(values);
}

void db_load_end(void) {
    (db.url ? postgres_load_end : sqlite_load_end)();
}

void db_begin_alone(const char *table) {
    db_run(db.url ? "BEGIN" : "BEGIN IMMEDIATE");
    if (db.url)
        db_run(scratch_printf("LOCK TABLE %s IN EXCLUSIVE MODE", table));
}

/* In PostgreSQL, the lock on the counter's row serializes the transactions. */
void db_begin(void) {
    if (db.depth++ > 0)
        return;
    if (!db.url) {
        join_queue();
        db_queue_await_writing();
    }
    db_run(db.url ? "BEGIN" : "BEGIN IMMEDIATE");
    db_run("UPDATE counter SET serial = serial + 1");
}

bool db_may_have_committed(void) {
    return db.has_sent_commit;
}

void db_forget_commits(void) {
    db.has_sent_commit = false;
}

void db_commit(void) {
    db.has_sent_commit |= db.depth == 1;
    if (db.depth == 1)
        db_run("COMMIT");
    if (--db.depth == 0 && !db.url)
        db_queue_leave();
}

int64_t db_serial(void) {
    return jtree_get_int(db_row("SELECT serial FROM counter"), "serial");
}

void db_close(void) {
    sqlite_close();
    postgres_close();
    db_queue_leave();
    db.is_open = false;
}
