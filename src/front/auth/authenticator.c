#include "front/auth/authenticator.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "front/auth/challenge.h"
#include "front/auth/grant-uses.h"
#include "front/auth/guard.h"
#include "front/auth/key-ring.h"
#include "front/auth/oauth.h"
#include "front/auth/portal-users.h"
#include "lib/auth/switches.h"
#include "lib/auth/token-limits.h"
#include "lib/auth/user.h"
#include "lib/base/text.h"
#include "lib/contract/link.h"
#include "lib/contract/portal.h"

/* Recheck for expiry at least this often (in seconds), since the wall clock may be changed. */
#define EXPIRY_LOOK_MAX 60

/* How long after the start requests wait for the portal to publish who its people are. */
#define PORTAL_START_TIME (10 * SECOND)

#define SUSPENDED "the user is suspended"

struct Authenticator {
    const FrontConfig *config;
    const AuthenticatorOps *ops;
    void *owner;
    Tokens file;   /* managed by 'mcp-relay token' */
    Token **index; /* those and auth.tokens, sorted by hash */
    size_t n_tokens;
    KeyRing ring;
    TokenCache grants;
    PortalUsers people;
    GrantUses uses;
    Alarm portal_start; /* set for PORTAL_START_TIME */
    Alarm expiry;
    int64_t next_expiry;
};

typedef enum AuthVerdict {
    AUTH_GOOD,
    AUTH_MISSING,
    AUTH_INVALID,
    AUTH_OAUTH_EXPIRED,
    AUTH_LACKS_SCOPE,
    AUTH_NEEDS_KEYS,
    AUTH_NEEDS_PORTAL
} AuthVerdict;

typedef struct AuthAttempt {
    AuthVerdict verdict;
    const char *why;
    const char *prefix; /* of the user's name */
    Slice user, claims, limits, credential;
    bool is_oauth;
    int64_t expires;
    uint64_t grant; /* of a token from the portal */
} AuthAttempt;

void identity_clear(Identity *identity) {
    buffer_clear(&identity->user);
    buffer_clear(&identity->claims);
}

static int compare_tokens(const void *a, const void *b) {
    uint64_t first = digest_key(&(*(Token *const *)a)->digest),
             second = digest_key(&(*(Token *const *)b)->digest);

    return (first > second) - (first < second);
}

/*
 * The search uses only part of the hash, so its timing reveals nothing about a token. The full
 * comparison takes constant time.
 */
static const Token *find_token(const Authenticator *a, const Digest *digest) {
    const Token *wanted = &(Token){.digest = *digest};
    Token **found = a->n_tokens > 0
                        ? bsearch(&wanted, a->index, a->n_tokens, sizeof(Token *), compare_tokens)
                        : NULL;

    return found && digest_equal(&(*found)->digest, digest) ? *found : NULL;
}

static Slice bearer_of(Slice authorization) {
    Slice rest = slice_trim(authorization), scheme;

    slice_split(&rest, ' ', &scheme);
    return slice_is_nocase(scheme, "Bearer") ? slice_trim(rest) : SLICE_NONE;
}

static AuthAttempt check_oauth(Authenticator *a, const RequestHead *head, Slice token,
                               const Digest *digest) {
    static const AuthVerdict verdicts[] = {
        [OAUTH_VALID] = AUTH_GOOD,
        [OAUTH_INVALID] = AUTH_INVALID,
        [OAUTH_EXPIRED] = AUTH_OAUTH_EXPIRED,
        [OAUTH_UNKNOWN_KEY] = AUTH_NEEDS_KEYS,
        [OAUTH_LACKS_SCOPE] = AUTH_LACKS_SCOPE,
    };
    OauthResult r = oauth_check(&a->grants, a->config, &a->ring.keys, token, digest, head->route);
    AuthAttempt attempt = {verdicts[r.verdict], r.why, .credential = token, .is_oauth = true};

    if (r.grant) {
        attempt.user = r.grant->user;
        attempt.claims = r.grant->claims;
        attempt.expires = r.grant->expires;
    }
    return attempt;
}

static bool has_lapsed(const PortalUser *person) {
    return person->until > 0 && person->until <= time(NULL);
}

/* Returns the earlier of two times, of which 0 means never. */
static int64_t earlier(int64_t a, int64_t b) {
    return MIN(a ?: b, b ?: a);
}

static AuthAttempt check_portal(Authenticator *a, const RequestHead *head, Slice credential,
                                const Digest *digest) {
    const PortalUser *person = NULL;
    const PortalToken *token = portal_users_find_token(&a->people, credential, digest, &person);
    int64_t now = time(NULL);

    if (!token && (portal_users_are_unknown(&a->people) ||
                   (a->portal_start.set && portal_users_may_lag(&a->people))))
        return (AuthAttempt){AUTH_NEEDS_PORTAL};
    if (!token)
        return (AuthAttempt){AUTH_INVALID, .why = "the token is unknown, or has been revoked"};
    if (has_lapsed(person))
        return (AuthAttempt){AUTH_INVALID,
                             .why = person->is_suspended
                                        ? SUSPENDED
                                        : "the token has lapsed: sign in at the portal again"};
    if (token->audience &&
        !oauth_audience_covers(slice_of(token->audience), a->config, head->route))
        return (AuthAttempt){AUTH_INVALID, .why = "the token is for another audience"};

    /* The portal lists only a grant's latest tokens, so any other token of it has expired. */
    bool is_over =
        !digest_equal(&token->digest, digest) || (token->expires > 0 && token->expires <= now);
    return (AuthAttempt){!is_over          ? AUTH_GOOD
                         : token->audience ? AUTH_OAUTH_EXPIRED
                                           : AUTH_INVALID,
                         "the token has expired",
                         .user = slice_of(person->user),
                         .claims = buffer_slice(&person->claims),
                         .limits = slice_of(token->limits),
                         .grant = token->grant,
                         .credential = credential,
                         .expires =
                             is_over ? person->until : earlier(token->expires, person->until)};
}

/* Checks one of the relay's own tokens. Its user may also be a portal user. */
static AuthAttempt check_own(Authenticator *a, const Token *token, Slice credential) {
    const PortalUser *person = portal_users_find(&a->people, slice_of(token->user));

    if (token->expires > 0 && token->expires <= time(NULL))
        return (AuthAttempt){AUTH_INVALID, .why = "the token has expired"};
    /* A token in auth.tokens has no creation time, so it may belong to the name's former owner. */
    if (person && token->created < person->removed)
        return (AuthAttempt){AUTH_INVALID,
                             .why = token->created > 0
                                        ? "the token's user has been removed"
                                        : "the token's user has been removed; a new one "
                                          "of that name needs 'mcp-relay token add'"};

    AuthAttempt attempt = {AUTH_GOOD, .user = slice_of(token->user),
                           .limits = slice_of(token->limits), .credential = credential,
                           .expires = token->expires};
    bool is_person = person && !person->is_gone && a->config->auth.has_portal,
         is_of_provider = slice_starts_with(attempt.user, SLICE(USER_OIDC));
    bool can_lapse = is_of_provider || (is_person && person->is_of_provider);
    if (can_lapse && (!is_person || has_lapsed(person)))
        return (AuthAttempt){AUTH_INVALID,
                             .why = is_person && person->is_suspended
                                        ? SUSPENDED
                                        : "the token's user must sign in at the portal again"};
    if (can_lapse)
        attempt.expires = earlier(token->expires, person->until);
    if (is_person && (is_of_provider || person->until == 0))
        attempt.claims = buffer_slice(&person->claims);
    return attempt;
}

static AuthAttempt check_credentials(Authenticator *a, const RequestHead *head) {
    const AuthConfig *auth = &a->config->auth;
    Slice bearer = bearer_of(head->authorization);
    Slice credential = bearer.size > 0 ? bearer : slice_trim(head->api_key);

    if (auth->mode != AUTH_REQUIRED)
        return (AuthAttempt){AUTH_GOOD, .user = SLICE(USER_ANONYMOUS)};
    if (auth->nginx_user && head->nginx_user.size > 0)
        return head->nginx_user.size < USER_SIZE_MAX - sizeof USER_NGINX &&
                       text_is_printable(head->nginx_user)
                   ? (AuthAttempt){AUTH_GOOD, .prefix = USER_NGINX, .user = head->nginx_user,
                                   .credential = bearer}
                   : (AuthAttempt){
                         AUTH_INVALID,
                         .why =
                             "the name from nginx is too long or not printable (auth.nginxUser)"};
    if (credential.size == 0)
        return (AuthAttempt){AUTH_MISSING,
                             .why = "send a token in the Authorization header, as Bearer TOKEN"};

    Digest digest = digest_of(credential);
    const Token *token = find_token(a, &digest);
    if (token)
        return check_own(a, token, credential);
    if (auth->has_portal && slice_starts_with(credential, SLICE(PORTAL_TOKEN_PREFIX)))
        return check_portal(a, head, credential, &digest);
    if (auth->oauth.issuer && bearer.size > 0)
        return check_oauth(a, head, bearer, &digest);
    return (AuthAttempt){AUTH_INVALID, .why = "the token is unknown, or has been revoked"};
}

static void write_user(Buffer *out, const AuthConfig *auth, const AuthAttempt *attempt) {
    buffer_append(out, slice_of(attempt->prefix));
    buffer_append(out, attempt->user);
    for (char **link = auth->links; link && *link; link += 2)
        if (slice_is(buffer_slice(out), link[0])) {
            buffer_reset(out);
            buffer_append(out, slice_of(link[1]));
            return;
        }
}

/* The portal's word on a user holds for every login: an outside one is unaware of it. */
static AuthAttempt refuse_shut_out(Authenticator *a, AuthAttempt attempt) {
    bool is_outside = attempt.is_oauth || attempt.prefix;
    AUTO_BUFFER Buffer user = {0};

    if (attempt.user.size == 0 || a->config->auth.mode != AUTH_REQUIRED)
        return attempt;
    if (is_outside)
        buffer_printf(&user, "%s%.*s", attempt.prefix ?: "", SLICE_ARGS(attempt.user));

    /* A link that is made later does not lift a suspension. */
    const PortalUser *person =
        portal_users_find(&a->people, is_outside ? buffer_slice(&user) : attempt.user);
    if (is_outside && a->config->auth.links && !(person && person->is_suspended)) {
        buffer_reset(&user);
        write_user(&user, &a->config->auth, &attempt);
        person = portal_users_find(&a->people, buffer_slice(&user));
    }
    if (person && person->is_suspended)
        return (AuthAttempt){AUTH_INVALID, .why = SUSPENDED};
    if (is_outside && person && person->is_gone && !strchr(person->user, ':'))
        return (AuthAttempt){AUTH_INVALID,
                             .why = "the user that this login is linked to has been removed"};
    return attempt;
}

static AuthAttempt check(Authenticator *a, const RequestHead *head) {
    return refuse_shut_out(a, check_credentials(a, head));
}

static void write_identity(Authenticator *a, const AuthAttempt *attempt, Identity *identity) {
    /* Without authentication, which is the usual case, nothing is allocated. */
    if (a->config->auth.mode == AUTH_REQUIRED)
        write_user(&identity->user, &a->config->auth, attempt);
    buffer_append(&identity->claims, attempt->claims.size > 0 ? attempt->claims : SLICE_NONE);

    const PortalUser *person = portal_users_find(&a->people, buffer_slice(&identity->user));
    if (person && person->removed > 0)
        buffer_printf(&identity->claims, CLAIM_SINCE "%" PRId64 "\n", person->removed);
    if (person && person->switches.size > 0 && a->config->auth.has_portal)
        buffer_append(&identity->claims, buffer_slice(&person->switches));
    buffer_append(&identity->claims, attempt->limits.size > 0 ? attempt->limits : SLICE_NONE);
}

static bool has_external_auth(const AuthConfig *auth, Slice user) {
    return (auth->oauth.issuer && slice_starts_with(user, SLICE(USER_OAUTH))) ||
           (auth->nginx_user && slice_starts_with(user, SLICE(USER_NGINX)));
}

/* Returns the best result that any of the user's credentials could get. */
static AuthAttempt find_best_attempt(Authenticator *a, Slice user) {
    const AuthConfig *auth = &a->config->auth;
    const PortalUser *listed = portal_users_find(&a->people, user),
                     *person = auth->has_portal ? listed : NULL;
    AuthAttempt attempt = {AUTH_INVALID, .why = person && person->is_gone
                                                    ? "they have been removed"
                                                    : "no token, person or link has that name"};

    if (auth->mode != AUTH_REQUIRED)
        return (AuthAttempt){AUTH_GOOD, .user = SLICE(USER_ANONYMOUS)};
    if (listed && listed->is_suspended)
        return (AuthAttempt){AUTH_INVALID, .why = SUSPENDED};
    if (person && !person->is_gone && has_lapsed(person))
        attempt.why =
            "their sign-in at the provider has lapsed, or oidc.allow no longer admits them";
    else if (person && !person->is_gone)
        return (AuthAttempt){AUTH_GOOD, .user = user, .claims = buffer_slice(&person->claims)};

    for (size_t i = 0; attempt.verdict != AUTH_GOOD && i < a->n_tokens; i++)
        if (slice_is(user, a->index[i]->user))
            attempt = check_own(a, a->index[i], SLICE_NONE);
    for (char **link = auth->links; attempt.verdict != AUTH_GOOD && link && *link; link += 2)
        if (slice_is(user, link[1]) && has_external_auth(auth, slice_of(link[0])))
            attempt = refuse_shut_out(
                a, (AuthAttempt){AUTH_GOOD, .user = slice_of(link[0]), .is_oauth = true});
    return attempt.verdict != AUTH_GOOD && has_external_auth(auth, user)
               ? (AuthAttempt){AUTH_GOOD, .user = user, .is_oauth = true}
               : attempt;
}

void authenticator_describe_user(Authenticator *a, Slice user, Slice claims, json_object *out) {
    CLEANUP(identity_clear) Identity identity = {0};
    AUTO_BUFFER Buffer linked = {0};

    write_user(&linked, &a->config->auth, &(AuthAttempt){.user = user});

    AuthAttempt attempt = find_best_attempt(a, buffer_slice(&linked));
    if (attempt.verdict != AUTH_GOOD) {
        jtree_put_bytes(out, "unknown", slice_of(attempt.why));
        attempt.user = buffer_slice(&linked);
    } else if (a->config->auth.mode != AUTH_REQUIRED && !slice_is(user, USER_ANONYMOUS))
        jtree_put_bytes(
            out, "remark",
            SLICE("there is no login (auth), so every caller is \"" USER_ANONYMOUS "\""));
    else if (attempt.is_oauth && claims.size == 0)
        jtree_put_bytes(
            out, "remark",
            SLICE(
                "that login is another program's; give a token's claims with --group and --scope"));
    attempt.limits = SLICE_NONE;
    write_identity(a, &attempt, &identity);
    buffer_append(&identity.claims, a->config->auth.mode == AUTH_REQUIRED ? claims : SLICE_NONE);
    jtree_put_bytes(out, "user",
                    identity.user.size > 0 ? buffer_slice(&identity.user) : SLICE(USER_ANONYMOUS));
    jtree_put_bytes(out, "claims", buffer_slice(&identity.claims));
}

void authenticator_describe_uses(Authenticator *a, int64_t since, json_object *out) {
    grant_uses_describe(&a->uses, since, out);
}

void authenticator_describe_tokens(const Authenticator *a, Slice user, json_object *tokens) {
    for (size_t i = 0; i < a->n_tokens; i++) {
        const Token *t = a->index[i];

        if (!slice_is(user, t->user))
            continue;

        json_object *out = jtree_add_object(tokens, NULL);
        jtree_put_bytes(out, "id", slice_head(digest_format(&t->digest, &(DigestText){0}), 8));
        jtree_put_bytes(out, "label", slice_of(t->label ?: ""));
        jtree_put_int(out, "created", t->created);
        jtree_put_int(out, "expires", t->expires);
        jtree_put_bytes(out, "limits", slice_of(t->limits));
    }
}

static void note_expiry(Authenticator *a, int64_t expires) {
    if (expires == 0 || (a->expiry.set && a->next_expiry <= expires))
        return;

    int64_t now = time(NULL), delay = MIN(MAX(expires - now, 1), EXPIRY_LOOK_MAX);
    a->next_expiry = now + delay;
    alarm_set(&a->expiry, (usec_t)delay * SECOND);
}

static void refuse(const Authenticator *a, HttpRequest *r, const AuthAttempt *attempt) {
    if (attempt->verdict == AUTH_NEEDS_KEYS && a->ring.keys.count == 0) {
        http_request_refuse(r, HTTP_UNAVAILABLE,
                            "Unavailable: the relay has not been able to fetch the issuer's keys");
        return;
    }
    if (attempt->verdict == AUTH_NEEDS_PORTAL) {
        http_request_refuse(r, HTTP_UNAVAILABLE,
                            "Unavailable: the portal has not yet said who may sign in");
        return;
    }
    log_limited("refused a request %s%.*s%sfrom \"%.*s\" (auth): %s",
                attempt->user.size > 0 ? "by " : "", SLICE_ARGS(attempt->user),
                attempt->user.size > 0 ? " " : "",
                SLICE_ARGS(slice_head(http_request_head(r)->remote_address, 64)),
                attempt->verdict == AUTH_MISSING ? "it has no credentials" : attempt->why);
    if (attempt->verdict == AUTH_LACKS_SCOPE)
        challenge_for_scope(r, a->config, SLICE_NONE, attempt->why);
    else
        challenge_for_auth(r, a->config, attempt->verdict != AUTH_MISSING, attempt->why);
}

AuthResult authenticate(Authenticator *a, HttpRequest *r, Identity *identity) {
    bool awaits_portal = a->portal_start.set && portal_users_are_unknown(&a->people);
    AuthAttempt attempt = check(a, http_request_head(r));

    /* Other logins get their groups from the portal, and may be of people whom it has removed. */
    if ((awaits_portal && attempt.verdict == AUTH_GOOD) ||
        (a->portal_start.set && attempt.verdict == AUTH_NEEDS_PORTAL))
        return AUTH_WAITS;
    if (attempt.verdict == AUTH_NEEDS_KEYS && key_ring_request_refresh(&a->ring))
        return AUTH_WAITS;
    if (attempt.verdict != AUTH_GOOD) {
        refuse(a, r, &attempt);
        return AUTH_REFUSED;
    }

    write_identity(a, &attempt, identity);
    if (attempt.grant != 0)
        grant_uses_note(&a->uses, attempt.grant);
    identity->credential = attempt.credential;
    identity->is_oauth = attempt.is_oauth;
    note_expiry(a, attempt.expires);
    if (!identity->user.failed && !identity->claims.failed &&
        identity->claims.size <= LINK_FIELD_MAX)
        return AUTH_ACCEPTED;
    http_request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    return AUTH_REFUSED;
}

static bool has_all_claims(Slice claims, Slice wanted) {
    if (slice_equal(claims, wanted))
        return true;
    for (Slice line; slice_split(&wanted, '\n', &line);) {
        AUTO_FREE char *claim = slice_dup(line);

        if (!slice_starts_with(line, SLICE(CLAIM_SINCE)) &&
            !slice_starts_with(line, SLICE(CLAIM_OFF)) &&
            (!claim || !claims_have(claims, "", claim)))
            return false;
    }
    return true;
}

bool authentication_still_holds(Authenticator *a, const RequestHead *head, const Identity *identity,
                                bool outlives_token) {
    const AuthConfig *auth = &a->config->auth;
    Slice claims = buffer_slice(&identity->claims), limits = token_limits_of(claims);
    AuthAttempt attempt = check(a, head);
    AUTO_BUFFER Buffer user = {0};

    if (auth->mode == AUTH_REQUIRED)
        write_user(&user, auth, &attempt);
    if (attempt.verdict == AUTH_GOOD ||
        (attempt.verdict == AUTH_OAUTH_EXPIRED && !attempt.is_oauth))
        note_expiry(a, attempt.expires);
    return (attempt.verdict == AUTH_GOOD ||
            (attempt.verdict == AUTH_OAUTH_EXPIRED && outlives_token)) &&
           slice_equal(buffer_slice(&user), buffer_slice(&identity->user)) &&
           slice_equal(attempt.limits, limits) &&
           (attempt.is_oauth ||
            has_all_claims(attempt.claims, slice_head(claims, claims.size - limits.size))) &&
           (auth->mode != AUTH_LOOPBACK || guard_is_local(head));
}

static void authenticator_check_again(Authenticator *a) {
    alarm_cancel(&a->expiry);
    a->ops->check_again(a->owner);
}

static void authenticator_on_expiry(Alarm *alarm) {
    authenticator_check_again(CONTAINER_OF(alarm, Authenticator, expiry));
}

static void authenticator_on_withdrawn(Task *task) {
    authenticator_check_again(CONTAINER_OF(task, Authenticator, people.revoked));
}

static void authenticator_on_people(Task *task) {
    Authenticator *a = CONTAINER_OF(task, Authenticator, people.arrived);

    a->ops->wait_ended(a->owner);
}

static void authenticator_on_portal_late(Alarm *alarm) {
    authenticator_on_people(&CONTAINER_OF(alarm, Authenticator, portal_start)->people.arrived);
}

static void authenticator_on_keys(KeyRing *ring, bool changed) {
    Authenticator *a = CONTAINER_OF(ring, Authenticator, ring);

    if (changed) {
        token_cache_clear(&a->grants);
        authenticator_check_again(a);
    }
    a->ops->wait_ended(a->owner);
}

/* Logs `event` for each of `tokens` that is not in the index. */
static void log_tokens(const Authenticator *a, const Tokens *tokens, const char *event) {
    static LogLimit limit;
    DigestText hash;

    for (const Token *t = tokens->all; t && t < tokens->all + tokens->count; t++)
        if (!find_token(a, &t->digest) && log_limit_allows(&limit, 1000, "tokens"))
            log_entry(LOG_INFO, (LogField[]){{"MCP_USER", slice_of(t->user)}, {0}},
                      "token %.8s of %s is %s", digest_format(&t->digest, &hash).data, t->user,
                      event);
}

static void authenticator_update_tokens(Authenticator *a) {
    const Tokens *both[] = {&a->config->auth.tokens, &a->file};

    free(a->index);
    a->n_tokens = 0;
    /* If out of memory the index stays empty, which fails closed. */
    a->index = calloc(both[0]->count + both[1]->count + 1, sizeof(Token *));
    for (size_t i = 0; a->index && i < ELEMENTSOF(both); i++)
        for (size_t j = 0; j < both[i]->count; j++)
            a->index[a->n_tokens++] = &both[i]->all[j];
    if (a->index)
        qsort(a->index, a->n_tokens, sizeof(Token *), compare_tokens);
    authenticator_check_again(a);
}

void authenticator_reconfigure(Authenticator *a) {
    key_ring_configure(&a->ring, &a->config->auth.oauth);
    if (!a->config->auth.has_portal)
        alarm_cancel(&a->portal_start);
    else if (a->people.changes.fd < 0)
        alarm_set(&a->portal_start, PORTAL_START_TIME);
    /* Removed users stay locked out after the portal has been turned off. */
    if (a->config->auth.has_portal ||
        (a->config->auth.mode == AUTH_REQUIRED && portal_users_exist(&a->people)))
        portal_users_open(&a->people);
    else
        portal_users_close(&a->people);
    token_cache_clear(&a->grants);
    authenticator_update_tokens(a);
    a->ops->wait_ended(a->owner);
}

void authenticator_set_tokens(Authenticator *a, Tokens *tokens) {
    CLEANUP(tokens_clear) Tokens old = a->file;

    if (a->index)
        log_tokens(a, tokens, "added");
    a->file = *tokens;
    *tokens = (Tokens){0};
    authenticator_update_tokens(a);
    log_tokens(a, &old, "revoked");
}

int authenticator_new(const FrontConfig *config, const AuthPaths *paths,
                      const AuthenticatorOps *ops, void *owner, Authenticator **authenticator) {
    CLEANUP(authenticator_free) Authenticator *a = malloc(sizeof *a);

    if (!a)
        return -ENOMEM;
    *a = (Authenticator){.config = config, .ops = ops, .owner = owner};
    token_cache_init(&a->grants);
    grant_uses_init(&a->uses);
    portal_users_init(&a->people, paths->portal_dir, authenticator_on_people,
                      authenticator_on_withdrawn);

    int r = key_ring_init(&a->ring, paths->keys_socket, authenticator_on_keys)
                ?: alarm_init(&a->expiry, authenticator_on_expiry) ?: alarm_init(&a->portal_start, authenticator_on_portal_late);
    if (r == 0)
        *authenticator = TAKE_PTR(a);
    return r;
}

void authenticator_free(Authenticator **authenticator) {
    Authenticator *a = TAKE_PTR(*authenticator);

    if (!a)
        return;
    token_cache_clear(&a->grants);
    grant_uses_clear(&a->uses);
    key_ring_clear(&a->ring);
    portal_users_close(&a->people);
    alarm_clear(&a->portal_start);
    alarm_clear(&a->expiry);
    tokens_clear(&a->file);
    free(a->index);
    free(a);
}
