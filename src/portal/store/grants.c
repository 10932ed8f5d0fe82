#include "portal/store/grants.h"

#include <inttypes.h>
#include <time.h>

#include "lib/base/log.h"
#include "lib/base/secret.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "portal/store/changes.h"
#include "portal/store/settings.h"

#define UNUSED_SECONDS (90 * DAY_SECONDS)
#define GRACE_SECONDS 10

/* Limits on a person's grants, and on each grant's access and refresh tokens, spent or not. */
#define GRANTS_MAX "100"
#define ACCESS_TOKENS_MAX "5"
#define REFRESH_TOKENS_MAX "1000"

static json_object *insert(json_object *given, const char *code, int64_t expires) {
    const char *owner = jtree_get_string(given, "owner"),
               *id = scratch_printf("%.*s", PORTAL_ID_SIZE, scratch_hash(secret_make().text));

    log_info("%s has %s \"%s\" (%s)", owner,
             *code ? "approved the client" : "made the personal token",
             jtree_get_string(given, "label"), id);
    change_note(owner);
    return db_row(
        "INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9, $9, $10) RETURNING *",
        id, owner, jtree_get_string(given, "client"), jtree_get_string(given, "label"),
        jtree_get_string(given, "destination"), jtree_get_string(given, "audience"),
        jtree_get_string(given, "scope"), *code ? scratch_hash(code) : "",
        scratch_number(time(NULL)), scratch_number(expires));
}

static const char *add_token(json_object *grant, int64_t generation, const char *audience,
                             int64_t expires) {
    const char *id = jtree_get_string(grant, "id");
    const char *token = scratch_printf(
        "%s%016" PRIx64 "%s%s", generation > 0 ? PORTAL_REFRESH_PREFIX : PORTAL_TOKEN_PREFIX,
        portal_tag_of(jtree_get_bytes(grant, "owner")), id, secret_make().text);

    db_run("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6)", scratch_hash(token), id,
           scratch_number(generation), audience, scratch_number(expires),
           scratch_number(db_serial()));
    return token;
}

json_object *grant_add(json_object *approved, const char *code) {
    db_begin();
    db_run("DELETE FROM grants WHERE owner = $1 AND client <> '' AND id NOT IN (SELECT id FROM "
           "grants WHERE owner = $1 AND client <> '' ORDER BY renewed DESC LIMIT " GRANTS_MAX
           " - 1)",
           jtree_get_string(approved, "owner"));

    json_object *grant = insert(approved, code, time(NULL) + UNUSED_SECONDS);
    db_commit();
    return grant;
}

const char *grant_add_personal(const char *owner, const char *label, int64_t seconds) {
    int64_t expires = seconds > 0 ? time(NULL) + seconds : 0;
    json_object *given = scratch_object();
    const char *token = NULL;

    jtree_put_string(given, "owner", owner);
    jtree_put_string(given, "label", label);
    db_begin();
    if (jtree_length(grants_list(owner, true)) < PERSONAL_TOKENS_MAX)
        token = add_token(insert(given, "", expires), 0, "", expires);
    db_commit();
    return token;
}

json_object *grant_find_by_token(const char *token) {
    return db_row(
        "SELECT grants.*, tokens.generation AS token_generation FROM tokens JOIN grants ON "
        "grant_id = id WHERE hash = $1 AND (grants.expires = 0 OR grants.expires > $2)",
        scratch_hash(token), scratch_number(time(NULL)));
}

json_object *grant_find_by_code(const char *code) {
    return db_row("SELECT * FROM grants WHERE code = $1", scratch_hash(code));
}

json_object *grants_list(const char *owner, bool personal) {
    return db_rows(
        personal ? "SELECT * FROM grants WHERE owner = $1 AND client = '' ORDER BY created DESC"
                 : "SELECT * FROM grants WHERE owner = $1 AND client <> '' ORDER BY renewed DESC",
        owner);
}

bool grant_revoke(const char *owner, const char *id, const char *why) {
    db_begin();

    json_object *grant =
        db_row("DELETE FROM grants WHERE owner = $1 AND id = $2 RETURNING label", owner, id);
    if (grant)
        change_note(owner);
    db_commit();
    if (grant)
        log_info("%s's \"%s\" (%s) is revoked: %s", owner, jtree_get_string(grant, "label"), id,
                 why);
    return grant;
}

Rotation grant_rotation_of(json_object *grant) {
    int64_t behind = jtree_get_int(grant, "generation") - jtree_get_int(grant, "token_generation");

    if (behind == 0)
        return ROTATION_DUE;
    return behind == 1 && time(NULL) - jtree_get_int(grant, "renewed") <= GRACE_SECONDS
               ? ROTATION_REPEATED
               : ROTATION_REUSED;
}

void grant_issue_tokens(json_object *grant, Rotation rotation, const char *audience,
                        json_object *out) {
    int64_t generation = jtree_get_int(grant, "generation") + (rotation == ROTATION_DUE),
            now = time(NULL);
    int64_t lifetime = jtree_get_int(portal_settings.all, "tokenLifetime");
    const char *id = jtree_get_string(grant, "id");

    db_begin();
    if (rotation == ROTATION_DUE)
        db_run("UPDATE grants SET generation = $2, renewed = $3, expires = $4 WHERE id = $1", id,
               scratch_number(generation), scratch_number(now),
               scratch_number(now + UNUSED_SECONDS));
    jtree_put_string(out, "access_token", add_token(grant, 0, audience, now + lifetime));
    jtree_put_string(out, "token_type", "Bearer");
    jtree_put_int(out, "expires_in", lifetime);
    jtree_put_string(out, "refresh_token", add_token(grant, generation, "", 0));
    if (*jtree_get_string(grant, "scope"))
        jtree_put_string(out, "scope", jtree_get_string(grant, "scope"));

    db_run("DELETE FROM tokens WHERE grant_id = $1 AND generation = 0 AND (expires <= $2 OR hash "
           "NOT IN (SELECT hash FROM tokens WHERE grant_id = $1 AND generation = 0 ORDER BY serial "
           "DESC LIMIT " ACCESS_TOKENS_MAX "))",
           id, scratch_number(now));
    db_run("DELETE FROM tokens WHERE grant_id = $1 AND generation > 0 AND hash NOT IN (SELECT hash "
           "FROM tokens WHERE grant_id = $1 AND generation > 0 ORDER BY serial DESC "
           "LIMIT " REFRESH_TOKENS_MAX ")",
           id);
    change_note(jtree_get_string(grant, "owner"));
    db_commit();
}

json_object *grants_list_tokens(const char *owner) {
    return db_rows(
        "SELECT id AS \"grant\", hash, tokens.expires AS expires, tokens.audience AS audience FROM "
        "grants JOIN tokens ON grant_id = id WHERE owner = $1 AND tokens.generation = 0",
        owner);
}

void grants_expire(void) {
    db_begin();
    JTREE_FOREACH(row,
                  db_rows("DELETE FROM grants WHERE expires > 0 AND expires <= $1 RETURNING owner",
                          scratch_number(time(NULL))))
        change_note(jtree_get_string(row, "owner"));
    db_commit();
}
