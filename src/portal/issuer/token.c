#include "portal/issuer/token.h"

#include "lib/base/base64.h"
#include "lib/base/digest.h"
#include "lib/base/text.h"
#include "lib/db/db.h"
#include "portal/issuer/authorize.h"
#include "portal/issuer/client.h"
#include "portal/publish/publish.h"
#include "portal/store/grants.h"
#include "portal/store/people.h"
#include "portal/store/settings.h"
#include "portal/store/tickets.h"

#define VERIFIER_SIZE_MIN 43
#define VERIFIER_SIZE_MAX 128

/* Either the tokens or the error. Nothing is answered before the transaction has been committed. */
typedef struct TokenResult {
    json_object *tokens;
    const char *error, *description;
} TokenResult;

static TokenResult invalid_grant(const char *description) {
    return (TokenResult){NULL, "invalid_grant", description};
}

static bool verifier_matches(const char *verifier, const char *challenge) {
    Digest digest = digest_of(slice_of(verifier));
    AUTO_BUFFER Buffer proof = {0};

    base64_encode(&proof, digest_slice(&digest), BASE64_URL);
    return strlen(verifier) >= VERIFIER_SIZE_MIN && strlen(verifier) <= VERIFIER_SIZE_MAX &&
           slice_is(buffer_slice(&proof), challenge);
}

/* A grant for the whole relay may be narrowed to one URL. Returns NULL for any other resource. */
static const char *choose_audience(const PortalRequest *req, json_object *grant) {
    const char *granted = jtree_get_string(grant, "audience"),
               *resource = portal_request_field(req, "resource");
    const char *wanted = *resource ? authorize_audience_for(resource) : granted;

    return wanted && (strcmp(wanted, granted) == 0 ||
                      strcmp(granted, portal_settings.public_url) == 0)
               ? wanted
               : NULL;
}

/* The checks common to a code and a refresh token. */
static TokenResult check(const PortalRequest *req, json_object *grant, const char *client) {
    const char *owner = jtree_get_string(grant, "owner");

    if (strcmp(jtree_get_string(grant, "client"), client) != 0)
        return invalid_grant("it was issued to another client");
    if (person_has_lapsed(person_find(owner))) {
        grant_revoke(owner, jtree_get_string(grant, "id"),
                     "the person must sign in at the provider again");
        return invalid_grant("the person must sign in again");
    }
    /* After a change of publicUrl, the client needs a new grant. */
    if (!authorize_audience_for(jtree_get_string(grant, "audience")))
        return invalid_grant("the relay is at another URL now");
    return choose_audience(req, grant)
               ? (TokenResult){0}
               : (TokenResult){NULL, "invalid_target", "the grant is for another resource"};
}

static TokenResult issue(const PortalRequest *req, json_object *grant, Rotation rotation) {
    TokenResult outcome = {.tokens = scratch_object()};

    grant_issue_tokens(grant, rotation, choose_audience(req, grant), outcome.tokens);
    client_note_use(jtree_get_string(grant, "client"));
    return outcome;
}

static TokenResult redeem_code(const PortalRequest *req, const char *client) {
    const char *code = portal_request_field(req, "code"),
               *redirect_uri = portal_request_field(req, "redirect_uri");
    json_object *approved = ticket_take(TICKET_CODE, code), *earlier = grant_find_by_code(code);

    if (earlier)
        grant_revoke(jtree_get_string(earlier, "owner"), jtree_get_string(earlier, "id"),
                     "its code has been used again");
    if (!approved)
        return invalid_grant("the code is unknown, has expired, or has been used");
    if (!verifier_matches(portal_request_field(req, "code_verifier"),
                          jtree_get_string(approved, "challenge")))
        return invalid_grant("code_verifier does not fit the challenge");
    if (*redirect_uri && strcmp(redirect_uri, jtree_get_string(approved, "redirectUri")) != 0)
        return invalid_grant("redirect_uri is not that of the request");

    TokenResult refusal = check(req, approved, client);
    return refusal.error ? refusal : issue(req, grant_add(approved, code), ROTATION_DUE);
}

static TokenResult refresh(const PortalRequest *req, const char *client) {
    json_object *grant = grant_find_by_token(portal_request_field(req, "refresh_token"));

    if (jtree_get_int(grant, "token_generation") == 0)
        return invalid_grant("the refresh token is unknown, has expired, or has been revoked");

    TokenResult refusal = check(req, grant, client);
    Rotation rotation = grant_rotation_of(grant);
    if (refusal.error || rotation != ROTATION_REUSED)
        return refusal.error ? refusal : issue(req, grant, rotation);
    grant_revoke(jtree_get_string(grant, "owner"), jtree_get_string(grant, "id"),
                 "a refresh token has been used again, and so may have been stolen");
    return invalid_grant("the refresh token has been used before, so its grant is revoked");
}

void token_serve(PortalRequest *req) {
    const char *type = portal_request_field(req, "grant_type");
    bool is_refresh = strcmp(type, "refresh_token") == 0;

    if (!is_refresh && strcmp(type, "authorization_code") != 0) {
        client_refuse(req, 400, *type ? "unsupported_grant_type" : "invalid_request",
                      "grant_type must be authorization_code or refresh_token, in a form");
        return;
    }

    const char *client = client_authenticate(
        req, jtree_get_string(grant_find_by_token(portal_request_field(req, "refresh_token")),
                              "client"));
    if (!client)
        return;
    db_begin();

    TokenResult outcome = (is_refresh ? refresh : redeem_code)(req, client);
    db_commit();
    publish_logins();
    if (outcome.tokens)
        portal_request_json(req, 200, outcome.tokens);
    else
        client_refuse(req, 400, outcome.error, outcome.description);
}

void token_revoke(PortalRequest *req) {
    json_object *grant = grant_find_by_token(portal_request_field(req, "token"));
    const char *client = client_authenticate(req, jtree_get_string(grant, "client"));

    if (!client)
        return;
    if (!*portal_request_field(req, "token") ||
        (grant && strcmp(client, jtree_get_string(grant, "client")) != 0)) {
        client_refuse(req, 400, grant ? "invalid_grant" : "invalid_request",
                      grant ? "it was issued to another client" : "token is missing");
        return;
    }
    if (grant)
        grant_revoke(jtree_get_string(grant, "owner"), jtree_get_string(grant, "id"),
                     "its client has asked for that");
    publish_logins();
    portal_request_json(req, 200, scratch_object());
}
