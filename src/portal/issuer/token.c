#include "portal/issuer/token.h"

#include "base/digest.h"
#include "base/text.h"
#include "job/db.h"
#include "portal/issuer/authorize.h"
#include "portal/issuer/client.h"
#include "portal/publish/publish.h"
#include "portal/store/grants.h"
#include "portal/store/people.h"
#include "portal/store/plan.h"
#include "portal/store/tickets.h"

#define VERIFIER_SIZE_MIN 43
#define VERIFIER_SIZE_MAX 128

/* Either the tokens or the refusal. Nothing is answered before it has been committed. */
typedef struct Outcome {
    json_object *tokens;
    const char *error, *description;
} Outcome;

static Outcome invalid_grant(const char *description) {
    return (Outcome){NULL, "invalid_grant", description};
}

static bool proves(const char *verifier, const char *challenge) {
    Digest digest = digest_of(slice_of(verifier));
    AUTO_BUFFER Buffer proof = {0};

    base64_encode(&proof, digest_slice(&digest), BASE64_URL);
    return strlen(verifier) >= VERIFIER_SIZE_MIN && strlen(verifier) <= VERIFIER_SIZE_MAX &&
           slice_is(buffer_slice(&proof), challenge);
}

/* A grant for the whole relay may have tokens for one URL of it. NULL if it asks for another. */
static const char *choose_audience(const Visit *v, json_object *grant) {
    const char *granted = json_get_string(grant, "audience"),
               *resource = visit_field(v, "resource");
    const char *wanted = *resource ? authorize_audience_for(resource) : granted;

    return wanted && (strcmp(wanted, granted) == 0 || strcmp(granted, plan.public_url) == 0)
               ? wanted
               : NULL;
}

/* What a code and a refresh token must both pass. */
static Outcome check(const Visit *v, json_object *grant, const char *client) {
    const char *owner = json_get_string(grant, "owner");

    if (strcmp(json_get_string(grant, "client"), client) != 0)
        return invalid_grant("it was issued to another client");
    if (person_has_lapsed(person_find(owner))) {
        grant_revoke(owner, json_get_string(grant, "id"),
                     "the person must sign in at the provider again");
        return invalid_grant("the person must sign in again");
    }
    /* Once publicUrl has changed, only a new grant helps. */
    if (!authorize_audience_for(json_get_string(grant, "audience")))
        return invalid_grant("the relay is at another URL now");
    return choose_audience(v, grant)
               ? (Outcome){0}
               : (Outcome){NULL, "invalid_target", "the grant is for another resource"};
}

static Outcome issue(const Visit *v, json_object *grant, Rotation rotation) {
    Outcome outcome = {.tokens = scratch_object()};

    grant_issue_tokens(grant, rotation, choose_audience(v, grant), outcome.tokens);
    client_note_use(json_get_string(grant, "client"));
    return outcome;
}

static Outcome redeem_code(const Visit *v, const char *client) {
    const char *code = visit_field(v, "code"), *redirect_uri = visit_field(v, "redirect_uri");
    json_object *approved = ticket_take(TICKET_CODE, code), *earlier = grant_find_by_code(code);

    if (earlier)
        grant_revoke(json_get_string(earlier, "owner"), json_get_string(earlier, "id"),
                     "its code has been used again");
    if (!approved)
        return invalid_grant("the code is unknown, has expired, or has been used");
    if (!proves(visit_field(v, "code_verifier"), json_get_string(approved, "challenge")))
        return invalid_grant("code_verifier does not fit the challenge");
    if (*redirect_uri && strcmp(redirect_uri, json_get_string(approved, "redirectUri")) != 0)
        return invalid_grant("redirect_uri is not that of the request");

    Outcome refusal = check(v, approved, client);
    return refusal.error ? refusal : issue(v, grant_add(approved, code), ROTATION_DUE);
}

static Outcome refresh(const Visit *v, const char *client) {
    json_object *grant = grant_find_by_token(visit_field(v, "refresh_token"));

    if (json_get_int(grant, "token_generation") == 0)
        return invalid_grant("the refresh token is unknown, has expired, or has been revoked");

    Outcome refusal = check(v, grant, client);
    Rotation rotation = grant_rotation_of(grant);
    if (refusal.error || rotation != ROTATION_REUSED)
        return refusal.error ? refusal : issue(v, grant, rotation);
    grant_revoke(json_get_string(grant, "owner"), json_get_string(grant, "id"),
                 "a refresh token has been used again, and so may have been stolen");
    return invalid_grant("the refresh token has been used before, so its grant is revoked");
}

void token_serve(Visit *v) {
    const char *type = visit_field(v, "grant_type");
    bool is_refresh = strcmp(type, "refresh_token") == 0;

    if (!is_refresh && strcmp(type, "authorization_code") != 0) {
        client_refuse(v, 400, *type ? "unsupported_grant_type" : "invalid_request",
                      "grant_type must be authorization_code or refresh_token, in a form");
        return;
    }

    const char *client = client_authenticate(
        v, json_get_string(grant_find_by_token(visit_field(v, "refresh_token")), "client"));
    if (!client)
        return;
    db_begin();

    Outcome outcome = (is_refresh ? refresh : redeem_code)(v, client);
    db_commit();
    publish_logins();
    if (outcome.tokens)
        visit_json(v, 200, outcome.tokens);
    else
        client_refuse(v, 400, outcome.error, outcome.description);
}

void token_revoke(Visit *v) {
    json_object *grant = grant_find_by_token(visit_field(v, "token"));
    const char *client = client_authenticate(v, json_get_string(grant, "client"));

    if (!client)
        return;
    if (!*visit_field(v, "token") ||
        (grant && strcmp(client, json_get_string(grant, "client")) != 0)) {
        client_refuse(v, 400, grant ? "invalid_grant" : "invalid_request",
                      grant ? "it was issued to another client" : "token is missing");
        return;
    }
    if (grant)
        grant_revoke(json_get_string(grant, "owner"), json_get_string(grant, "id"),
                     "its client has asked for that");
    publish_logins();
    visit_json(v, 200, scratch_object());
}
