#include "portal/publish/nodes.h"

#include "lib/base/clock.h"
#include "lib/base/secret.h"
#include "lib/db/schemas.h"

#define WATCH_MSEC 500
#define TURN_SECONDS_MAX 4
#define AWAIT_TIME SECOND
#define LOOK_INTERVAL (5 * MSEC)

/* Uses the database's clock, which all nodes share. */
#define NOW "extract(epoch FROM clock_timestamp())::bigint"
#define SILENCE_SECONDS "3"

static Secret own_id;

void nodes_init(void) {
    own_id = secret_make();
}

int64_t nodes_last_change(void) {
    return jtree_get_int(db_row("SELECT COALESCE(MAX(serial), 0) AS last FROM changes"), "last");
}

void nodes_note_published(int64_t serial) {
    if (db_is_shared())
        db_run("INSERT INTO nodes VALUES ($1, $2, " NOW " + " SILENCE_SECONDS
               ") ON CONFLICT (id) DO UPDATE SET "
               "serial = GREATEST(nodes.serial, excluded.serial), expires = excluded.expires",
               own_id.text, scratch_number(serial));
}

void nodes_await(int64_t serial) {
    for (usec_t end = clock_now() + AWAIT_TIME; db_is_shared() && clock_now() < end;
         usleep(LOOK_INTERVAL))
        if (!db_row("SELECT 1 FROM nodes WHERE serial < $1 AND expires > " NOW,
                    scratch_number(serial)))
            return;
}

void nodes_watch(int64_t serial) {
    /* libpq has no timeout for a query that the server accepts and never answers. */
    alarm(TURN_SECONDS_MAX);
    /* Heartbeats need not survive a crash. */
    db_run("SET synchronous_commit = off");
    db_run("DELETE FROM nodes WHERE expires < " NOW " - 3600");
    db_run("LISTEN " CHANGES_CHANNEL);
    while (nodes_last_change() == serial) {
        alarm(TURN_SECONDS_MAX);
        nodes_note_published(serial);
        db_await_notice(WATCH_MSEC);
        scratch_release();
    }
}
