#include "lib/db/schemas.h"

/* Never change a step once it has been released. */
static const char *const steps[] = {
    "CREATE TABLE counter (serial BIGINT NOT NULL);"
    "INSERT INTO counter VALUES (0);"

    /* The hash of the key that encrypts the credentials, once there is one. */
    "CREATE TABLE sealing (hash TEXT NOT NULL);"

    /* Groups are one a line. "issuer" is empty unless the person uses an identity provider. */
    "CREATE TABLE people (name TEXT PRIMARY KEY, password TEXT NOT NULL DEFAULT '',"
    " is_admin BIGINT NOT NULL DEFAULT 0, own_groups TEXT NOT NULL DEFAULT '',"
    " issuer TEXT NOT NULL DEFAULT '', login TEXT NOT NULL DEFAULT '',"
    " email TEXT NOT NULL DEFAULT '', provider_groups TEXT NOT NULL DEFAULT '',"
    " created BIGINT NOT NULL, signed_in BIGINT NOT NULL DEFAULT 0);"

    /* For each past or present user, the serials of the latest changes to publish. */
    "CREATE TABLE changes (name TEXT PRIMARY KEY, serial BIGINT NOT NULL,"
    " credentials_serial BIGINT NOT NULL DEFAULT 0, removed_serial BIGINT NOT NULL DEFAULT 0,"
    " removed BIGINT NOT NULL DEFAULT 0);"
    "CREATE INDEX changes_by_serial ON changes (serial);"

    "CREATE TABLE tickets (hash TEXT PRIMARY KEY, kind TEXT NOT NULL,"
    " owner TEXT NOT NULL REFERENCES people ON DELETE CASCADE, data TEXT NOT NULL,"
    " expires BIGINT NOT NULL, serial BIGINT NOT NULL);"
    "CREATE INDEX tickets_by_owner ON tickets (owner, kind);"

    "CREATE TABLE clients (id TEXT PRIMARY KEY, secret TEXT NOT NULL, name TEXT NOT NULL,"
    " redirect_uris TEXT NOT NULL, address TEXT NOT NULL, is_used BIGINT NOT NULL DEFAULT 0,"
    " expires BIGINT NOT NULL, serial BIGINT NOT NULL);"
    "CREATE INDEX clients_by_use ON clients (is_used, serial);"

    /* A personal token is a grant with no client. */
    "CREATE TABLE grants (id TEXT PRIMARY KEY,"
    " owner TEXT NOT NULL REFERENCES people ON DELETE CASCADE, client TEXT NOT NULL,"
    " label TEXT NOT NULL, destination TEXT NOT NULL, audience TEXT NOT NULL, scope TEXT NOT NULL,"
    " code TEXT NOT NULL, generation BIGINT NOT NULL DEFAULT 0, created BIGINT NOT NULL,"
    " renewed BIGINT NOT NULL, expires BIGINT NOT NULL);"
    "CREATE INDEX grants_by_owner ON grants (owner);"
    "CREATE INDEX grants_by_code ON grants (code);"

    /* Only a refresh token has a generation above 0. */
    "CREATE TABLE tokens (hash TEXT PRIMARY KEY,"
    " grant_id TEXT NOT NULL REFERENCES grants ON DELETE CASCADE, generation BIGINT NOT NULL,"
    " audience TEXT NOT NULL, expires BIGINT NOT NULL, serial BIGINT NOT NULL);"
    "CREATE INDEX tokens_by_grant ON tokens (grant_id);"

    /* The owner need not be in "people", since any authenticated user may have credentials. */
    "CREATE TABLE credentials (owner TEXT NOT NULL, server TEXT NOT NULL, name TEXT NOT NULL,"
    " sealed TEXT NOT NULL, saved BIGINT NOT NULL, refresh_at BIGINT NOT NULL,"
    " leased_until BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (owner, server, name));"

    "CREATE TABLE guesses (hash TEXT PRIMARY KEY, failures BIGINT NOT NULL,"
    " expires BIGINT NOT NULL);"
    "CREATE INDEX guesses_by_expiry ON guesses (expires);",

    /* In a cluster: how far each node has published the changes, and until when it counts as up. */
    "CREATE TABLE nodes (id TEXT PRIMARY KEY, serial BIGINT NOT NULL, expires BIGINT NOT NULL);",

    /*
     * A credential's destination, since when its refreshes have been failing, and the time of a
     * name's second-to-last removal.
     */
    "ALTER TABLE credentials ADD COLUMN destination TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE credentials ADD COLUMN stalled BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE changes ADD COLUMN removed_before BIGINT NOT NULL DEFAULT 0;"

    /* The grants and tickets that a restore has revoked, which PostgreSQL may still have. */
    "CREATE TABLE revoked (id TEXT PRIMARY KEY);",

    /*
     * What a grant's latest tokens were derived with, what it is narrowed to (see
     * lib/auth/token-limits.h), and the keys with which its client must authenticate.
     */
    "ALTER TABLE grants ADD COLUMN salt TEXT NOT NULL DEFAULT '';"
    "UPDATE grants SET salt = code;"
    "ALTER TABLE grants ADD COLUMN limits TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE grants ADD COLUMN client_keys TEXT NOT NULL DEFAULT '';"

    "ALTER TABLE people ADD COLUMN full_name TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE people ADD COLUMN is_suspended BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE people ADD COLUMN was_invited BIGINT NOT NULL DEFAULT 0;"
    "UPDATE people SET was_invited = 1 WHERE issuer = '';"
    "ALTER TABLE changes ADD COLUMN suspended_serial BIGINT NOT NULL DEFAULT 0;"

    /*
     * The sealed refresh token by which a person is rechecked at the identity provider, when that
     * last gave their claims, until when no job may ask, whether it has refused, and whether its
     * last answer has left the groups unsaid.
     */
    "ALTER TABLE people ADD COLUMN provider_grant TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE people ADD COLUMN checked BIGINT NOT NULL DEFAULT 0;"
    "UPDATE people SET checked = signed_in WHERE issuer <> '';"
    "ALTER TABLE people ADD COLUMN leased_until BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE people ADD COLUMN is_refused BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE people ADD COLUMN has_old_groups BIGINT NOT NULL DEFAULT 0;"

    /* When the provider's latest assertion was issued, and until when it vouches for the person. */
    "ALTER TABLE people ADD COLUMN asserted_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE people ADD COLUMN asserted_until BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX people_by_recheck ON people (leased_until, checked, issuer, signed_in, "
    "is_refused, asserted_until) WHERE provider_grant <> '';",

    /* What people have switched off for themselves. An empty tool stands for the whole server. */
    "CREATE TABLE switches (owner TEXT NOT NULL REFERENCES people ON DELETE CASCADE,"
    " server TEXT NOT NULL, tool TEXT NOT NULL, PRIMARY KEY (owner, server, tool));"
    "ALTER TABLE changes ADD COLUMN switched_serial BIGINT NOT NULL DEFAULT 0;"
    /* When a token of the grant was last accepted; 0 if that has not been seen. */
    "ALTER TABLE grants ADD COLUMN used BIGINT NOT NULL DEFAULT 0;"
    /* See portal/store/stash.h. */
    "CREATE TABLE stash (hash TEXT PRIMARY KEY, owner TEXT NOT NULL, sealed TEXT NOT NULL,"
    " expires BIGINT NOT NULL, serial BIGINT NOT NULL);"
    "CREATE INDEX stash_by_owner ON stash (owner, serial);",
};

static void revoke_as_in_file(void) {
    db_copy("revoked", "ON CONFLICT DO NOTHING");
    db_run("UPDATE changes SET serial = $1 WHERE name IN (SELECT owner FROM grants JOIN revoked "
           "USING (id))",
           scratch_number(db_serial()));
    db_run("DELETE FROM grants WHERE id IN (SELECT id FROM revoked)");
    db_run("DELETE FROM tickets WHERE hash IN (SELECT id FROM revoked)");
    db_run("DELETE FROM revoked");
    db_run("NOTIFY " CHANGES_CHANNEL);
}

/* Never merges two hosts' users: one name may be two people, and each host has its own key. */
static bool adopt(void) {
    static const char *const tables[] = {"sealing", "people", "changes",     "tickets", "clients",
                                         "grants",  "tokens", "credentials", "switches"};

    db_run("UPDATE counter SET serial = serial + 1");
    if (db_row("SELECT 1 FROM changes UNION ALL SELECT 1 FROM people UNION ALL SELECT 1 FROM "
               "credentials LIMIT 1")) {
        revoke_as_in_file();
        return false;
    }
    db_run("DELETE FROM sealing");
    for (size_t i = 0; i < ELEMENTSOF(tables); i++)
        db_copy(tables[i], "ON CONFLICT DO NOTHING");

    /* Continue above every serial in the copied rows, and mark all rows as new to other nodes. */
    db_run("UPDATE counter SET serial = serial + (SELECT COALESCE(MAX(serial), 0) FROM (SELECT "
           "serial FROM changes UNION ALL "
           "SELECT serial FROM tickets UNION ALL SELECT serial FROM clients UNION ALL SELECT "
           "serial FROM tokens) AS used)");
    db_run("UPDATE changes SET serial = $1, credentials_serial = $1, removed_serial = 0, "
           "suspended_serial = 0, switched_serial = 0",
           scratch_number(db_serial()));
    return true;
}

const Schema portal_schema = {"portal", "the portal's database", steps, ELEMENTSOF(steps), adopt};
