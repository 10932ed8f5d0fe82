#include "portal/sign-in/provider-sign-in.h"

#include "lib/auth/user.h"
#include "lib/base/base64.h"
#include "lib/base/log.h"
#include "lib/http/form.h"
#include "lib/json/json-text.h"
#include "portal/http/browser.h"
#include "portal/http/forms.h"
#include "portal/publish/publish.h"
#include "portal/sign-in/claims.h"
#include "portal/sign-in/recheck.h"
#include "portal/store/people.h"
#include "portal/store/provider-people.h"

/* The cookie holds a SignInAttempt, so that a request with no login stores nothing here. */
#define COOKIE "mcp-relay-provider"
#define COOKIE_SECONDS (15 * MINUTE_SECONDS)
/* Each tab has a cookie of its own until they take this much, well below what nginx accepts. */
#define COOKIES_SIZE_MAX (3 * KIB)
#define PLACE_MAX 2600

typedef struct SignInAttempt {
    Slice state, verifier, nonce;
    bool wants_refresh_token;
    const char *return_path;
} SignInAttempt;

static const char *cookie_of(const char *state) {
    return scratch_printf(COOKIE "-%.8s", scratch_hash(state));
}

static void offer_again(PortalRequest *req, const char *return_path) {
    jtree_put_string(req->data, "again",
                     portal_path_of(page_with("/sign/provider", "next", return_path)));
}

static void explain(PortalRequest *req, const Provider *p, const char *return_path) {
    log_warning("signing in at %s has failed: %s", jtree_get_string(portal_settings.oidc, "issuer"),
                buffer_string(&p->problem));
    offer_again(req, return_path);
    if (strcmp(portal_request_query(req, "error"), "access_denied") == 0)
        portal_request_refuse(req, 403, "You are not signed in",
                              "The sign-in was cancelled, or your company's provider has not let "
                              "you in. If you have not cancelled it, ask an administrator.");
    else
        portal_request_refuse(req, 502, "You are not signed in",
                              "Signing in at your company's provider has failed: %s.",
                              buffer_string(&p->problem));
}

static json_object *new_grant(Provider *p, bool wants_refresh_token) {
    json_object *grant = provider_new_grant(p);

    if (!wants_refresh_token)
        grant_forgo_refresh_token(grant);
    return grant;
}

static void redirect(PortalRequest *req, Provider *p, const char *return_path,
                     bool wants_refresh_token) {
    Authorization a = authorization_begin();
    Secret nonce = secret_make();
    Buffer url = {0}, cookie = {0};

    grant_write_authorization_url(&url, new_grant(p, wants_refresh_token), &p->client, &a);
    form_add(&url, "nonce", nonce.text);
    buffer_printf(&cookie, "%s.%s.%s.%d.", a.state.text, a.verifier.text, nonce.text,
                  wants_refresh_token);
    base64_encode(&cookie, slice_of(return_path), BASE64_URL);
    portal_request_set_cookie(
        req, portal_request_cookies_size(req) < COOKIES_SIZE_MAX ? cookie_of(a.state.text) : COOKIE,
        scratch_take_buffer(&cookie), COOKIE_SECONDS);
    portal_request_redirect(req, scratch_take_buffer(&url));
}

void provider_begin(PortalRequest *req, const char *return_path) {
    CLEANUP(provider_clear) Provider p = {0};

    if (strlen(return_path) > PLACE_MAX)
        portal_request_refuse(req, 400, "This link is too long",
                              "Sign in first, and then open it again.");
    else if (provider_open(&p))
        redirect(req, &p, return_path, recheck_is_on());
    else
        explain(req, &p, return_path);
}

static const char *find_cookie(const PortalRequest *req) {
    const char *own = cookie_of(portal_request_query(req, "state"));

    return *portal_request_cookie(req, own) ? own : COOKIE;
}

static bool read_attempt(const PortalRequest *req, SignInAttempt *a) {
    Slice rest = slice_of(portal_request_cookie(req, find_cookie(req))), flag;
    Buffer return_path = {0};

    if (!slice_split(&rest, '.', &a->state) || !slice_split(&rest, '.', &a->verifier) ||
        !slice_split(&rest, '.', &a->nonce) || !slice_split(&rest, '.', &flag))
        return false;
    base64_decode(rest, BASE64_URL, &return_path);
    a->return_path = scratch_take_buffer(&return_path);
    a->wants_refresh_token = slice_is(flag, "1");
    return a->state.size > 0 && slice_is(a->state, portal_request_query(req, "state"));
}

static bool allow_has_groups(void) {
    JTREE_FOREACH(pattern, jtree_member(portal_settings.oidc, "allow", json_type_array))
        if (slice_starts_with(slice_of(json_object_get_string(pattern)), SLICE(CLAIM_GROUP)))
            return true;
    return false;
}

/* Names what the provider has left out, where that is why oidc.allow does not fit. */
static const char *explain_refusal(ClaimsVerdict verdict, const ClaimsReading *r) {
    ProviderClaims if_verified = r->claims;
    Buffer label = {0};

    if_verified.email = r->doubted_email;
    user_write_label(&label, r->claims.login, r->claims.full_name, r->claims.email);

    const char *who = scratch_take_buffer(&label),
               *refusal = scratch_printf("%s %s.", who, claims_verdict_explain(verdict));
    if (verdict != CLAIMS_NOT_ALLOWED)
        return refusal;
    if (provider_claims_fit(&if_verified, "allow"))
        return scratch_printf("The address %s would admit %s, but the provider %s.",
                              r->doubted_email, who, r->email_doubt);
    if (r->groups_doubt && allow_has_groups())
        return scratch_printf("%s The provider %s.", refusal, r->groups_doubt);
    if (allow_has_groups()) {
        const char *groups = groups_format(r->claims.groups);

        refusal = scratch_printf("%s The provider gives these groups: %s.", refusal,
                                 *groups ? groups : "none");
    }
    return *r->claims.email || *r->doubted_email
               ? refusal
               : scratch_printf("%s The provider gives no address.", refusal);
}

static void let_in(PortalRequest *req, const ClaimsReading *r, json_object *grant,
                   const char *return_path) {
    const char *name = portal_settings_follow_link(r->claims.login);
    ClaimsVerdict verdict = person_take_sign_in(&r->claims, recheck_extract_grant(grant, name));

    publish_logins();
    if (verdict != CLAIMS_ADMIT) {
        const char *refusal = explain_refusal(verdict, r);

        log_warning("%s is refused: %s", name, refusal);
        portal_request_refuse(req, 403, "You may not use this relay", "%s", refusal);
        return;
    }
    browser_sign_in(req, name);
    browser_return_to(req, return_path);
}

static void redeem(PortalRequest *req, Provider *p, const SignInAttempt *attempt) {
    json_object *grant = new_grant(p, attempt->wants_refresh_token);
    CLEANUP(jwt_clear) Jwt token = {0};
    Authorization a = {0};
    ClaimsReading reading;

    slice_copy_to(a.verifier.text, slice_head(attempt->verifier, sizeof a.verifier.text - 1));

    GrantResult result = grant_redeem(grant, &p->client, &a, req->head.query, &p->problem);
    portal_request_set_cookie(req, find_cookie(req), NULL, 0);
    /* The provider offers offline_access, but not to this client or this person. */
    if (result == GRANT_ASK_AGAIN && attempt->wants_refresh_token) {
        redirect(req, p, attempt->return_path, false);
        return;
    }
    if (result == GRANTED && provider_check_id_token(p, grant, &token) &&
        (jtext_string_is(jwt_claim(&token, "nonce"), attempt->nonce) ||
         provider_fail(p, "the ID token is from another sign-in")) &&
        claims_read_sign_in(p, grant, &token, &reading))
        let_in(req, &reading, grant, attempt->return_path);
    else
        explain(req, p, attempt->return_path);
}

void provider_finish(PortalRequest *req) {
    CLEANUP(provider_clear) Provider p = {0};
    SignInAttempt attempt;

    if (!portal_settings.oidc || !read_attempt(req, &attempt)) {
        offer_again(req, "/");
        portal_request_refuse(req, 400,
                              req->person ? "This sign-in is over" : "You are not signed in",
                              "It has been used or has expired, or was begun in another browser.");
    } else if (provider_open(&p)) {
        redeem(req, &p, &attempt);
    } else
        explain(req, &p, attempt.return_path);
}
