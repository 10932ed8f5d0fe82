#include "lib/db/schemas.h"

/* Never change a step once it has been released. */
static const char *const steps[] = {
    /*
     * A call is known by its time, in microseconds, and its id. `size` is what it counts against
     * recordSize, and `call_total` has the sum of those. `cut` has a bit for each body that is not
     * whole. The bodies are last, so that SQLite reads them only when it is asked to.
     */
    "CREATE TABLE calls (time BIGINT NOT NULL, id BIGINT NOT NULL, size BIGINT NOT NULL,"
    " duration BIGINT NOT NULL, cut BIGINT NOT NULL, owner TEXT NOT NULL, server TEXT NOT NULL,"
    " tool TEXT NOT NULL, outcome TEXT NOT NULL, cause TEXT NOT NULL, address TEXT NOT NULL,"
    " app TEXT NOT NULL, session TEXT NOT NULL, approval TEXT NOT NULL, approver TEXT NOT NULL,"
    " arguments TEXT NOT NULL, result TEXT NOT NULL);"
    "CREATE INDEX calls_by_time ON calls (time);"
    "CREATE INDEX calls_by_owner ON calls (owner, time);"
    "CREATE TABLE call_total (size BIGINT NOT NULL);"
    "INSERT INTO call_total VALUES (0);"
    /* Calls that could not be recorded, by when that was noted. */
    "CREATE TABLE call_gaps (time BIGINT NOT NULL, calls BIGINT NOT NULL);"
    "CREATE TABLE call_saves (writer TEXT PRIMARY KEY, number BIGINT NOT NULL,"
    " time BIGINT NOT NULL);",
};

/* Some may be there already: from before a backup, or from a save whose end was not heard. */
static bool adopt(void) {
    db_run("CREATE TEMPORARY TABLE moved (LIKE calls) ON COMMIT DROP");
    db_copy_in_bulk("calls", "moved");
    db_run("DELETE FROM moved USING calls WHERE calls.time = moved.time AND calls.id = moved.id");
    db_run("INSERT INTO calls SELECT * FROM moved");
    db_run("UPDATE call_total SET size = size + (SELECT COALESCE(SUM(size), 0) FROM moved)");
    db_run("CREATE TEMPORARY TABLE moved_gaps (LIKE call_gaps) ON COMMIT DROP");
    db_copy_in_bulk("call_gaps", "moved_gaps");
    db_run("INSERT INTO call_gaps SELECT * FROM moved_gaps EXCEPT SELECT * FROM call_gaps");
    return true;
}

const Schema calls_schema = {"calls", "the call record", steps, ELEMENTSOF(steps), adopt};
