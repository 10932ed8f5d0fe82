#include "portal/store/tickets.h"

#include <time.h>

#include "lib/base/secret.h"
#include "lib/db/db.h"
#include "portal/store/settings.h"

#define EACH_PERSONS_MAX "50"

static const struct {
    const char *name;
    int64_t seconds;
} kinds[] = {
    [TICKET_SIGN_IN] = {"sign-in", 12 * HOUR_SECONDS},
    [TICKET_KNOWN_BROWSER] = {"browser", 365 * DAY_SECONDS},
    [TICKET_INVITATION] = {"invitation", 7 * DAY_SECONDS},
    [TICKET_CONSENT] = {"consent", 30 * MINUTE_SECONDS},
    [TICKET_CODE] = {"code", 2 * MINUTE_SECONDS},
    [TICKET_REMOTE_AUTHORIZATION] = {"visit", 30 * MINUTE_SECONDS},
};

int64_t ticket_lifetime(TicketKind kind) {
    return kinds[kind].seconds;
}

const char *ticket_issue(TicketKind kind, const char *owner, json_object *data) {
    Secret secret = secret_make();

    db_begin();
    db_run("INSERT INTO tickets VALUES ($1, $2, $3, $4, $5, $6)", scratch_hash(secret.text),
           kinds[kind].name, owner, data ? scratch_json_text(data) : "{}",
           scratch_number(time(NULL) + kinds[kind].seconds), scratch_number(db_serial()));
    db_run("DELETE FROM tickets WHERE owner = $1 AND kind = $2 AND hash NOT IN (SELECT hash FROM "
           "tickets WHERE owner = $1 AND kind = $2 ORDER BY serial DESC LIMIT " EACH_PERSONS_MAX
           ")",
           owner, kinds[kind].name);
    db_commit();
    return scratch_printf("%s", secret.text);
}

json_object *ticket_find(TicketKind kind, const char *secret) {
    json_object *row =
        db_row("SELECT owner, data FROM tickets WHERE hash = $1 AND kind = $2 AND expires > $3",
               scratch_hash(secret), kinds[kind].name, scratch_number(time(NULL)));
    json_object *data = scratch_json(jtree_parse(jtree_get_bytes(row, "data")));

    jtree_put_bytes(data, "owner", jtree_get_bytes(row, "owner"));
    return data;
}

json_object *ticket_take(TicketKind kind, const char *secret) {
    db_begin();

    json_object *data = ticket_find(kind, secret);
    if (data)
        db_run("DELETE FROM tickets WHERE hash = $1", scratch_hash(secret));
    db_commit();
    return data;
}

void tickets_drop(TicketKind kind, const char *owner) {
    db_begin();
    db_run("DELETE FROM tickets WHERE owner = $1 AND kind = $2", owner, kinds[kind].name);
    db_commit();
}

bool tickets_exist(TicketKind kind, const char *owner) {
    return db_row("SELECT 1 FROM tickets WHERE owner = $1 AND kind = $2 AND expires > $3", owner,
                  kinds[kind].name, scratch_number(time(NULL)));
}
