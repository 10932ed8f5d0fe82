#include "portal/store/grants.h"

#include <inttypes.h>
#include <sodium.h>
#include <time.h>

#include "lib/base/base64.h"
#include "lib/base/log.h"
#include "lib/base/secret.h"
#include "lib/contract/portal.h"
#include "lib/db/db.h"
#include "portal/store/changes.h"
#include "portal/store/settings.h"

#define UNCONFIRMED_SECONDS (2 * MINUTE_SECONDS)

/* Limits on a person's grants, and on each grant's access and refresh tokens, spent or not. */
#define GRANTS_MAX "100"
#define ACCESS_TOKENS_MAX "20"
#define REFRESH_TOKENS_MAX "1000"

static json_object *insert(json_object *given, const char *code, int64_t expires) {
    const char *owner = jtree_get_string(given, "owner"),
               *id = scratch_printf("%.*s", PORTAL_ID_SIZE, scratch_hash(secret_make().text));

    change_note(owner);
    return db_row("INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9, $9, $10, $11, "
                  "$12, $13, 0) "
                  "RETURNING *",
                  id, owner, jtree_get_string(given, "client"), jtree_get_string(given, "label"),
                  jtree_get_string(given, "destination"), jtree_get_string(given, "audience"),
                  jtree_get_string(given, "scope"), *code ? scratch_hash(code) : "",
                  scratch_number(time(NULL)), scratch_number(expires), secret_make().text,
                  jtree_get_string(given, "limits"), jtree_get_string(given, "client_keys"));
}

static void log_grant(json_object *grant, const char *event) {
    log_info("%s %s \"%s\" (%s)", jtree_get_string(grant, "owner"), event,
             jtree_get_string(grant, "label"), jtree_get_string(grant, "id"));
}

static const char *format_token(json_object *grant, const char *prefix, const char *secret) {
    return scratch_printf("%s%016" PRIx64 "%s%s", prefix,
                          portal_tag_of(jtree_get_bytes(grant, "owner")),
                          jtree_get_string(grant, "id"), secret);
}

/* The salt keeps the holder of one token from working out its successors. */
static const char *derive_token(json_object *grant, const char *prefix, const char *presented,
                                const char *detail) {
    Digest key = digest_of(jtree_get_bytes(grant, "salt"));
    Slice input = slice_of(scratch_printf("%s\n%s\n%s", prefix, detail, presented));
    uint8_t mac[crypto_auth_hmacsha256_BYTES];
    Buffer secret = {0};

    crypto_auth_hmacsha256(mac, (const uint8_t *)input.data, input.size, key.bytes);
    base64_encode(&secret, (Slice){(char *)mac, sizeof mac}, BASE64_URL);
    return format_token(grant, prefix, scratch_take_buffer(&secret));
}

static void store_token(json_object *grant, const char *token, int64_t generation,
                        const char *audience, int64_t expires) {
    db_run("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
           scratch_hash(token), jtree_get_string(grant, "id"), scratch_number(generation), audience,
           scratch_number(expires), scratch_number(db_serial()));
}

static void drop_oldest(const char *owner) {
    db_run("DELETE FROM grants WHERE owner = $1 AND client <> '' AND id NOT IN (SELECT id FROM "
           "grants WHERE owner = $1 AND client <> '' ORDER BY renewed DESC, expires DESC "
           "LIMIT " GRANTS_MAX ")",
           owner);
}

json_object *grant_add(json_object *approved, const char *code) {
    return insert(approved, code, time(NULL) + UNCONFIRMED_SECONDS);
}

void grant_renew(json_object *grant, int64_t seconds) {
    db_run("UPDATE grants SET renewed = $2, expires = $3 WHERE id = $1",
           jtree_get_string(grant, "id"), scratch_number(time(NULL)),
           scratch_number(time(NULL) + seconds));
}

bool grant_confirm(json_object *grant) {
    const char *id = jtree_get_string(grant, "id"), *owner = jtree_get_string(grant, "owner");

    if (!db_row("SELECT 1 FROM grants WHERE id = $1", id))
        return false;
    if (db_row("DELETE FROM grants WHERE code = $1 AND id <> $2 RETURNING id",
               jtree_get_string(grant, "code"), id) ||
        db_row("SELECT 1 FROM grants WHERE owner = $1 LIMIT 1 OFFSET " GRANTS_MAX, owner))
        change_note(owner);
    grant_renew(grant, GRANT_UNUSED_SECONDS);
    drop_oldest(owner);
    log_grant(grant, "has approved the client");
    return true;
}

json_object *grant_find_or_add_asserted(json_object *given) {
    json_object *grant =
        db_row("SELECT * FROM grants WHERE owner = $1 AND client = $2 AND code = ''",
               jtree_get_string(given, "owner"), jtree_get_string(given, "client"));

    if (!grant)
        log_grant(grant = insert(given, "", 0), "has been asserted by the provider to the client");
    grant_renew(grant, jtree_get_int(portal_settings.all, "tokenLifetime"));
    return grant;
}

const char *grant_add_personal(const char *owner, const char *label, const char *limits,
                               int64_t seconds) {
    int64_t expires = seconds > 0 ? time(NULL) + seconds : 0;
    json_object *given = scratch_object();
    const char *token = NULL;

    jtree_put_string(given, "owner", owner);
    jtree_put_string(given, "label", label);
    jtree_put_string(given, "limits", limits);
    db_begin();
    if (jtree_length(grants_list(owner, true)) < PERSONAL_TOKENS_MAX) {
        json_object *grant = insert(given, "", expires);

        token = format_token(grant, PORTAL_TOKEN_PREFIX, secret_make().text);
        store_token(grant, token, 0, "", expires);
        log_grant(grant, "has made the personal token");
    }
    db_commit();
    return token;
}

json_object *grant_find_by_token(const char *token) {
    return db_row(
        "SELECT grants.*, tokens.generation AS token_generation FROM tokens JOIN grants ON "
        "grant_id = id WHERE hash = $1 AND (grants.expires = 0 OR grants.expires > $2)",
        scratch_hash(token), scratch_number(time(NULL)));
}

void grants_revoke_by_code(const char *code) {
    JTREE_FOREACH(grant,
                  db_rows("SELECT owner, id FROM grants WHERE code = $1", scratch_hash(code)))
        grant_revoke(jtree_get_string(grant, "owner"), jtree_get_string(grant, "id"),
                     "its code has been used again");
}

json_object *grants_list(const char *owner, bool personal) {
    return db_rows(
        personal ? "SELECT * FROM grants WHERE owner = $1 AND client = '' ORDER BY created DESC"
                 : "SELECT * FROM grants WHERE owner = $1 AND client <> '' ORDER BY renewed DESC",
        owner);
}

json_object *grant_find(const char *owner, const char *id) {
    return db_row("SELECT * FROM grants WHERE owner = $1 AND id = $2", owner, id);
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

    return behind == 0 ? ROTATION_DUE : behind == 1 ? ROTATION_REPEATED : ROTATION_REUSED;
}

void grant_rotate(json_object *grant) {
    jtree_put_int(grant, "generation", jtree_get_int(grant, "generation") + 1);
    jtree_put_string(grant, "salt", secret_make().text);
    db_run("UPDATE grants SET generation = $2, salt = $3 WHERE id = $1",
           jtree_get_string(grant, "id"), scratch_number(jtree_get_int(grant, "generation")),
           jtree_get_string(grant, "salt"));
}

const char *grant_issue_refresh_token(json_object *grant, const char *presented) {
    const char *token = derive_token(grant, PORTAL_REFRESH_PREFIX, presented, "");

    store_token(grant, token, jtree_get_int(grant, "generation"), "", 0);
    db_run("DELETE FROM tokens WHERE grant_id = $1 AND generation > 0 AND hash NOT IN (SELECT hash "
           "FROM tokens WHERE grant_id = $1 AND generation > 0 ORDER BY serial DESC "
           "LIMIT " REFRESH_TOKENS_MAX ")",
           jtree_get_string(grant, "id"));
    return token;
}

static const char *derive_access_token(json_object *grant, const char *presented,
                                       const char *audience, int64_t expires) {
    return derive_token(grant, PORTAL_TOKEN_PREFIX, presented,
                        scratch_printf("%" PRId64 " %s", expires, audience));
}

/* Returns the expiry of the token that the same request has got, if it expires `after`; or 0. */
static int64_t find_earlier(json_object *grant, const char *presented, const char *audience,
                            int64_t after) {
    JTREE_FOREACH(row, db_rows("SELECT hash, expires FROM tokens WHERE grant_id = $1 AND "
                               "generation = 0 AND audience = $2 AND expires > $3",
                               jtree_get_string(grant, "id"), audience, scratch_number(after))) {
        int64_t expires = jtree_get_int(row, "expires");

        if (strcmp(scratch_hash(derive_access_token(grant, presented, audience, expires)),
                   jtree_get_string(row, "hash")) == 0)
            return expires;
    }
    return 0;
}

json_object *grant_issue_access_token(json_object *grant, const char *presented,
                                      const char *audience) {
    int64_t now = time(NULL), lifetime = jtree_get_int(portal_settings.all, "tokenLifetime");
    int64_t earlier = find_earlier(grant, presented, audience, now + lifetime * 9 / 10),
            expires = earlier ?: now + lifetime;
    const char *token = derive_access_token(grant, presented, audience, expires);
    json_object *response = scratch_object();

    jtree_put_string(response, "access_token", token);
    jtree_put_string(response, "token_type", "Bearer");
    jtree_put_int(response, "expires_in", expires - now);
    if (*jtree_get_string(grant, "scope"))
        jtree_put_string(response, "scope", jtree_get_string(grant, "scope"));
    if (earlier)
        return response;

    store_token(grant, token, 0, audience, expires);
    db_run("DELETE FROM tokens WHERE grant_id = $1 AND generation = 0 AND (expires <= $2 OR hash "
           "NOT IN (SELECT hash FROM tokens WHERE grant_id = $1 AND generation = 0 ORDER BY serial "
           "DESC LIMIT " ACCESS_TOKENS_MAX "))",
           jtree_get_string(grant, "id"), scratch_number(now));
    change_note(jtree_get_string(grant, "owner"));
    return response;
}

json_object *grants_list_tokens(const char *owner) {
    return db_rows(
        "SELECT id AS \"grant\", hash, tokens.expires AS expires, tokens.audience AS audience, "
        "limits, CASE WHEN client <> '' AND code = '' THEN 1 ELSE 0 END AS is_asserted FROM grants "
        "JOIN tokens ON grant_id = id WHERE owner = $1 AND tokens.generation = "
        "0",
        owner);
}

void grants_note_uses(json_object *uses) {
    if (!uses || json_object_object_length(uses) == 0)
        return;
    db_begin();
    json_object_object_foreach(uses, id, time)
        db_run("UPDATE grants SET used = $2 WHERE id = $1 AND used < $2", id,
               scratch_number(json_object_get_int64(time)));
    db_commit();
}

void grants_expire(void) {
    db_begin();
    JTREE_FOREACH(row,
                  db_rows("DELETE FROM grants WHERE expires > 0 AND expires <= $1 RETURNING owner",
                          scratch_number(time(NULL))))
        change_note(jtree_get_string(row, "owner"));
    db_commit();
}
