#include <libpq-fe.h>
#include <poll.h>

#include "lib/db/db-private.h"

/* The type OIDs of bigint, integer and numeric (the type of a sum). */
#define IS_NUMBER(type) ((type) == 20 || (type) == 23 || (type) == 1700)

static PGconn *connection;
static size_t n_loaded_columns;

static void check(bool has_worked) {
    const char *cause = has_worked ? NULL : PQerrorMessage(connection);

    if (cause)
        db_fail(scratch_printf("%.*s", (int)strcspn(cause, "\n"), cause));
}

static void ignore_notice(void *userdata, const char *message) {
}

static PGresult *checked(PGresult *result) {
    check(PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK);
    return result;
}

void postgres_run_script(const char *statements) {
    PQclear(checked(PQexec(connection, statements)));
}

void postgres_open(const char *url) {
    PQconninfoOption *options = PQconninfoParse(url, NULL);

    /* libpq's own message would quote part of the URL, which may be the password. */
    if (!options)
        db_fail("its URL is not valid (auth.portal.database)");
    PQconninfoFree(options);

    /* The URL comes last, so its parameters override these. */
    connection =
        PQconnectdbParams((const char *[]){"connect_timeout", "tcp_user_timeout",
                                           "application_name", "client_encoding", "dbname", NULL},
                          (const char *[]){"3", "5000", PACKAGE_NAME, "UTF8", url, NULL}, true);
    check(PQstatus(connection) == CONNECTION_OK);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    /* A node that hangs within a transaction must not block the others for long. */
    postgres_run_script("SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '15s';"
                        "SET default_transaction_isolation = 'read committed'");
}

json_object *postgres_query(const char *const *words) {
    json_object *rows = scratch_json(json_object_new_array());
    int n_values = 0;

    while (words[n_values + 1])
        n_values++;

    PGresult *result =
        checked(PQexecParams(connection, words[0], n_values, NULL, words + 1, NULL, NULL, 0));
    for (int i = 0; i < PQntuples(result); i++) {
        json_object *row = jtree_add_object(rows, NULL);

        for (int j = 0; j < PQnfields(result); j++) {
            const char *text = PQgetvalue(result, i, j);

            if (!jtree_put(row, PQfname(result, j),
                           IS_NUMBER(PQftype(result, j))
                               ? json_object_new_int64(strtoll(text, NULL, 10))
                               : json_object_new_string(text)))
                db_fatal("out of memory");
        }
    }
    PQclear(result);
    return rows;
}

void postgres_load_begin(const char *table, size_t n_columns) {
    PGresult *result = PQexec(connection, scratch_printf("COPY %s FROM STDIN (FORMAT csv)", table));

    check(PQresultStatus(result) == PGRES_COPY_IN);
    PQclear(result);
    n_loaded_columns = n_columns;
}

void postgres_load_row(const DbValue *values) {
    AUTO_BUFFER Buffer line = {0};

    for (size_t i = 0; i < n_loaded_columns; i++) {
        Slice rest = values[i].text, part;

        if (!rest.data)
            buffer_printf(&line, "%jd", (intmax_t)values[i].number);
        for (bool has_more = rest.data; has_more; buffer_append_char(&line, '"')) {
            has_more = slice_split(&rest, '"', &part);
            buffer_append_char(&line, '"');
            buffer_append(&line, part);
        }
        buffer_append_char(&line, i + 1 < n_loaded_columns ? ',' : '\n');
    }
    if (line.failed)
        db_fatal("out of memory");
    check(PQputCopyData(connection, line.data, (int)line.size) == 1);
}

void postgres_load_end(void) {
    check(PQputCopyEnd(connection, NULL) == 1);
    for (PGresult *result; (result = PQgetResult(connection));)
        PQclear(checked(result));
}

void db_await_notice(int msec) {
    PGnotify *notice = PQnotifies(connection);

    if (!notice && poll(&(struct pollfd){PQsocket(connection), .events = POLLIN}, 1, msec) > 0)
        check(PQconsumeInput(connection));
    do
        PQfreemem(notice);
    while ((notice = PQnotifies(connection)));
}

void postgres_close(void) {
    PQfinish(TAKE_PTR(connection));
}
