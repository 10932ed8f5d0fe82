#include "lib/db/schemas.h"

/* Never change a step once it has been released. */
static const char *const steps[] = {
    /*
     * `state` is "waiting", "approved", "used" or "denied". `call_key` and `arguments` are emptied
     * once the caller has had the decision. `needs` is JSON; see lib/contract/approval.h.
     */
    "CREATE TABLE approvals (id TEXT PRIMARY KEY, call_key TEXT NOT NULL, state TEXT NOT NULL,"
    " created BIGINT NOT NULL, expires BIGINT NOT NULL, decider TEXT NOT NULL,"
    " is_own BIGINT NOT NULL, owner TEXT NOT NULL, server TEXT NOT NULL, tool TEXT NOT NULL,"
    " app TEXT NOT NULL, address TEXT NOT NULL, needs TEXT NOT NULL, arguments TEXT NOT NULL);"
    "CREATE INDEX approvals_by_owner ON approvals (owner);"
    "CREATE INDEX approvals_by_expiry ON approvals (expires);",
};

static bool adopt(void) {
    db_run("CREATE TEMPORARY TABLE moved (LIKE approvals) ON COMMIT DROP");
    db_copy_in_bulk("approvals", "moved");
    db_run("INSERT INTO approvals SELECT * FROM moved ON CONFLICT DO NOTHING");
    return true;
}

const Schema approvals_schema = {"approvals", "the database of approvals", steps, ELEMENTSOF(steps),
                                 adopt};
