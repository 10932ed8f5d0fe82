#include "lib/db/schemas.h"

/* Never change a step once it has been released. */
static const char *const steps[] = {
    "CREATE TABLE usage (hour BIGINT NOT NULL, owner TEXT NOT NULL, server TEXT NOT NULL, tool "
    "TEXT NOT NULL,"
    " calls BIGINT NOT NULL, errors BIGINT NOT NULL, microseconds BIGINT NOT NULL, PRIMARY KEY "
    "(hour, owner, server, tool));",
    "CREATE TABLE saves (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, time BIGINT NOT NULL);",
};

void usage_lock(void) {
    if (db_is_shared())
        db_run("LOCK TABLE usage IN EXCLUSIVE MODE");
}

/* The counts in a backup may still be in the database, and must not be added twice. */
static bool adopt(void) {
    usage_lock();
    db_copy("usage", db_file_is_export() ? "ON CONFLICT DO NOTHING" : USAGE_ADD_UP);
    return true;
}

const Schema usage_schema = {"usage", "the database of usage", steps, ELEMENTSOF(steps), adopt};
