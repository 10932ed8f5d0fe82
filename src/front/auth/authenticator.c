#include "front/auth/authenticator.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "front/auth/challenge.h"
#include "front/auth/guard.h"
#include "front/auth/key-ring.h"
#include "front/auth/oauth.h"
#include "front/auth/people.h"
#include "lib/auth/user.h"
#include "lib/base/text.h"
#include "lib/contract/link.h"
#include "lib/contract/portal.h"

/* The wall clock may be set meanwhile. */
#define EXPIRY_LOOK_MAX 60

struct Authenticator {
    const FrontConfig *config;
    const AuthenticatorOps *ops;
    void *owner;
    Tokens file;   /* those of 'mcp-relay token' */
    Token **index; /* these and the setting's, sorted by their hash */
    size_t n_tokens;
    KeyRing ring;
    TokenCache grants;
    PortalUsers people;
    Alarm expiry;
    int64_t next_expiry;
};

typedef enum AuthVerdict {
    AUTH_GOOD,
    AUTH_MISSING,
    AUTH_INVALID,
    AUTH_OAUTH_EXPIRED,
    AUTH_LACKS_SCOPE,
    AUTH_NEEDS_KEYS
} AuthVerdict;

typedef struct AuthAttempt {
    AuthVerdict verdict;
    const char *why;
    const char *prefix; /* of the user's name */
    Slice user, claims, credential;
    bool is_oauth;
    int64_t expires;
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

/* The search sees only part of a hash, which tells nothing of a token. The rest takes constant
 * time. */
static const Token *find_token(const Authenticator *l, const Digest *digest) {
    const Token *wanted = &(Token){.digest = *digest};
    Token **found = l->n_tokens > 0
                        ? bsearch(&wanted, l->index, l->n_tokens, sizeof(Token *), compare_tokens)
                        : NULL;

    return found && digest_equal(&(*found)->digest, digest) ? *found : NULL;
}

static Slice bearer_of(Slice authorization) {
    Slice rest = slice_trim(authorization), scheme;

    slice_split(&rest, ' ', &scheme);
    return slice_is_nocase(scheme, "Bearer") ? slice_trim(rest) : SLICE_NONE;
}

static AuthAttempt check_oauth(Authenticator *l, const RequestHead *head, Slice token,
                               const Digest *digest) {
    static const AuthVerdict verdicts[] = {
        [OAUTH_VALID] = AUTH_GOOD,
        [OAUTH_INVALID] = AUTH_INVALID,
        [OAUTH_EXPIRED] = AUTH_OAUTH_EXPIRED,
        [OAUTH_UNKNOWN_KEY] = AUTH_NEEDS_KEYS,
        [OAUTH_LACKS_SCOPE] = AUTH_LACKS_SCOPE,
    };
    OauthResult r = oauth_check(&l->grants, l->config, &l->ring.keys, token, digest, head->route);
    AuthAttempt login = {verdicts[r.verdict], r.why, .credential = token, .is_oauth = true};

    if (r.grant) {
        login.user = r.grant->user;
        login.claims = r.grant->claims;
        login.expires = r.grant->expires;
    }
    return login;
}

static AuthAttempt check_portal(Authenticator *l, const RequestHead *head, Slice credential,
                                const Digest *digest) {
    const PortalUser *person = NULL;
    const PortalToken *token = portal_users_find_token(&l->people, credential, digest, &person);
    int64_t now = time(NULL);

    if (!token)
        return (AuthAttempt){AUTH_INVALID, .why = "the token is unknown, or has been revoked"};
    if (person->until > 0 && person->until <= now)
        return (AuthAttempt){AUTH_INVALID,
                             .why = "the token has lapsed: sign in at the portal again"};
    if (token->audience &&
        !oauth_audience_covers(slice_of(token->audience), l->config, head->route))
        return (AuthAttempt){AUTH_INVALID, .why = "the token is for another audience"};

    /* The portal lists only a grant's latest tokens, so any other of that grant has expired. */
    bool is_over =
        !digest_equal(&token->digest, digest) || (token->expires > 0 && token->expires <= now);
    return (AuthAttempt){
        !is_over          ? AUTH_GOOD
        : token->audience ? AUTH_OAUTH_EXPIRED
                          : AUTH_INVALID,
        "the token has expired",
        .user = slice_of(person->user),
        .claims = buffer_slice(&person->claims),
        .credential = credential,
        .expires = is_over ? person->until
                           : MIN(token->expires ?: person->until, person->until ?: token->expires)};
}

/* Its user may be one of the portal's people too. */
static AuthAttempt check_own(Authenticator *l, const Token *token, Slice credential) {
    const PortalUser *person = portal_users_find(&l->people, slice_of(token->user));

    if (token->expires > 0 && token->expires <= time(NULL))
        return (AuthAttempt){AUTH_INVALID, .why = "the token has expired"};
    /* One in the setting has no date, and so may be that of the name's earlier owner. */
    if (person && token->created < person->removed)
        return (AuthAttempt){AUTH_INVALID,
                             .why = token->created > 0
                                        ? "the token's user has been removed"
                                        : "the token's user has been removed; a new one "
                                          "of that name needs 'mcp-relay token add'"};
    return (AuthAttempt){AUTH_GOOD, .user = slice_of(token->user),
                         .claims = person && person->until == 0 && l->config->auth.has_portal
                                       ? buffer_slice(&person->claims)
                                       : SLICE_NONE,
                         .credential = credential, .expires = token->expires};
}

static AuthAttempt check_credentials(Authenticator *l, const RequestHead *head) {
    const AuthConfig *auth = &l->config->auth;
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
    const Token *token = find_token(l, &digest);
    if (token)
        return check_own(l, token, credential);
    if (auth->has_portal && slice_starts_with(credential, SLICE(PORTAL_TOKEN_PREFIX)))
        return check_portal(l, head, credential, &digest);
    if (auth->oauth.issuer && bearer.size > 0)
        return check_oauth(l, head, bearer, &digest);
    return (AuthAttempt){AUTH_INVALID, .why = "the token is unknown, or has been revoked"};
}

static void write_user(Buffer *out, const AuthConfig *auth, const AuthAttempt *login) {
    buffer_append(out, slice_of(login->prefix));
    buffer_append(out, login->user);
    for (char **link = auth->links; link && *link; link += 2)
        if (slice_is(buffer_slice(out), link[0])) {
            buffer_reset(out);
            buffer_append(out, slice_of(link[1]));
            return;
        }
}

/* An outside login knows nothing of a removal here. */
static AuthAttempt close_link_to_removed(Authenticator *l, AuthAttempt login) {
    AUTO_BUFFER Buffer user = {0};

    if (login.verdict != AUTH_GOOD || !l->config->auth.links || (!login.is_oauth && !login.prefix))
        return login;
    write_user(&user, &l->config->auth, &login);

    const PortalUser *person = portal_users_find(&l->people, buffer_slice(&user));
    if (person && person->is_gone && !strchr(person->user, ':'))
        return (AuthAttempt){AUTH_INVALID,
                             .why = "the user that this login is linked to has been removed"};
    return login;
}

static AuthAttempt check(Authenticator *l, const RequestHead *head) {
    return close_link_to_removed(l, check_credentials(l, head));
}

static void write_identity(Authenticator *l, const AuthAttempt *login, Identity *identity) {
    /* The usual case under no login costs nothing. */
    if (l->config->auth.mode == AUTH_REQUIRED)
        write_user(&identity->user, &l->config->auth, login);
    buffer_append(&identity->claims, login->claims.size > 0 ? login->claims : SLICE_NONE);

    const PortalUser *person = portal_users_find(&l->people, buffer_slice(&identity->user));
    if (person && person->removed > 0)
        buffer_printf(&identity->claims, CLAIM_SINCE "%" PRId64 "\n", person->removed);
}

static bool has_external_auth(const AuthConfig *auth, Slice user) {
    return (auth->oauth.issuer && slice_starts_with(user, SLICE(USER_OAUTH))) ||
           (auth->nginx_user && slice_starts_with(user, SLICE(USER_NGINX)));
}

/* The best that the user could show. */
static AuthAttempt find_login(Authenticator *l, Slice user) {
    const AuthConfig *auth = &l->config->auth;
    const PortalUser *person = auth->has_portal ? portal_users_find(&l->people, user) : NULL;
    AuthAttempt login = {AUTH_INVALID, .why = person && person->is_gone
                                                  ? "they have been removed"
                                                  : "no token, person or link has that name"};

    if (auth->mode != AUTH_REQUIRED)
        return (AuthAttempt){AUTH_GOOD, .user = SLICE(USER_ANONYMOUS)};
    if (person && !person->is_gone && person->until > 0 && person->until <= time(NULL))
        login.why = "their sign-in at the provider has lapsed, or oidc.allow no longer admits them";
    else if (person && !person->is_gone)
        return (AuthAttempt){AUTH_GOOD, .user = user, .claims = buffer_slice(&person->claims)};

    for (size_t i = 0; login.verdict != AUTH_GOOD && i < l->n_tokens; i++)
        if (slice_is(user, l->index[i]->user))
            login = check_own(l, l->index[i], SLICE_NONE);
    for (char **link = auth->links; login.verdict != AUTH_GOOD && link && *link; link += 2)
        if (slice_is(user, link[1]) && has_external_auth(auth, slice_of(link[0])))
            login = close_link_to_removed(
                l, (AuthAttempt){AUTH_GOOD, .user = slice_of(link[0]), .is_oauth = true});
    return login.verdict != AUTH_GOOD && has_external_auth(auth, user)
               ? (AuthAttempt){AUTH_GOOD, .user = user, .is_oauth = true}
               : login;
}

void authenticator_describe_user(Authenticator *l, Slice user, Slice claims, json_object *out) {
    CLEANUP(identity_clear) Identity identity = {0};
    AUTO_BUFFER Buffer linked = {0};

    write_user(&linked, &l->config->auth, &(AuthAttempt){.user = user});

    AuthAttempt login = find_login(l, buffer_slice(&linked));
    if (login.verdict != AUTH_GOOD) {
        jtree_put_bytes(out, "unknown", slice_of(login.why));
        login.user = buffer_slice(&linked);
    } else if (l->config->auth.mode != AUTH_REQUIRED && !slice_is(user, USER_ANONYMOUS))
        jtree_put_bytes(
            out, "remark",
            SLICE("there is no login (auth), so every caller is \"" USER_ANONYMOUS "\""));
    else if (login.is_oauth && claims.size == 0)
        jtree_put_bytes(
            out, "remark",
            SLICE(
                "that login is another program's; give a token's claims with --group and --scope"));
    write_identity(l, &login, &identity);
    buffer_append(&identity.claims, l->config->auth.mode == AUTH_REQUIRED ? claims : SLICE_NONE);
    jtree_put_bytes(out, "user",
                    identity.user.size > 0 ? buffer_slice(&identity.user) : SLICE(USER_ANONYMOUS));
    jtree_put_bytes(out, "claims", buffer_slice(&identity.claims));
}

static void note_expiry(Authenticator *l, int64_t expires) {
    if (expires == 0 || (l->expiry.set && l->next_expiry <= expires))
        return;

    int64_t now = time(NULL), delay = MIN(MAX(expires - now, 1), EXPIRY_LOOK_MAX);
    l->next_expiry = now + delay;
    alarm_set(&l->expiry, (usec_t)delay * SECOND);
}

static void refuse(const Authenticator *l, HttpRequest *r, const AuthAttempt *login) {
    if (login->verdict == AUTH_NEEDS_KEYS && l->ring.keys.count == 0) {
        http_request_refuse(r, HTTP_UNAVAILABLE,
                            "Unavailable: the relay has not been able to fetch the issuer's keys");
        return;
    }
    log_limited("refused a request %s%.*s%sfrom \"%.*s\" (auth): %s",
                login->user.size > 0 ? "by " : "", SLICE_ARGS(login->user),
                login->user.size > 0 ? " " : "",
                SLICE_ARGS(slice_head(http_request_head(r)->remote_address, 64)),
                login->verdict == AUTH_MISSING ? "it has no credentials" : login->why);
    if (login->verdict == AUTH_LACKS_SCOPE)
        challenge_for_scope(r, l->config, SLICE_NONE, login->why);
    else
        challenge_for_auth(r, l->config, login->verdict != AUTH_MISSING, login->why);
}

AuthResult authenticate(Authenticator *l, HttpRequest *r, Identity *identity) {
    AuthAttempt login = check(l, http_request_head(r));

    if (login.verdict == AUTH_NEEDS_KEYS && key_ring_ask_for_more(&l->ring))
        return AUTH_WAITS;
    if (login.verdict != AUTH_GOOD) {
        refuse(l, r, &login);
        return AUTH_REFUSED;
    }

    write_identity(l, &login, identity);
    identity->credential = login.credential;
    identity->is_oauth = login.is_oauth;
    note_expiry(l, login.expires);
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
            (!claim || !claims_have(claims, "", claim)))
            return false;
    }
    return true;
}

bool authentication_still_holds(Authenticator *l, const RequestHead *head, const Identity *identity,
                                bool outlives_token) {
    const AuthConfig *auth = &l->config->auth;
    AuthAttempt login = check(l, head);
    AUTO_BUFFER Buffer user = {0};

    if (auth->mode == AUTH_REQUIRED)
        write_user(&user, auth, &login);
    if (login.verdict == AUTH_GOOD || (login.verdict == AUTH_OAUTH_EXPIRED && !login.is_oauth))
        note_expiry(l, login.expires);
    return (login.verdict == AUTH_GOOD ||
            (login.verdict == AUTH_OAUTH_EXPIRED && outlives_token)) &&
           slice_equal(buffer_slice(&user), buffer_slice(&identity->user)) &&
           (login.is_oauth || has_all_claims(login.claims, buffer_slice(&identity->claims))) &&
           (auth->mode != AUTH_LOOPBACK || guard_is_local(head));
}

static void authenticator_check_again(Authenticator *l) {
    alarm_cancel(&l->expiry);
    l->ops->check_again(l->owner);
}

static void authenticator_on_expiry(Alarm *alarm) {
    authenticator_check_again(CONTAINER_OF(alarm, Authenticator, expiry));
}

static void authenticator_on_withdrawn(Task *task) {
    authenticator_check_again(CONTAINER_OF(task, Authenticator, people.withdrawn));
}

static void authenticator_on_keys(KeyRing *ring, bool changed) {
    Authenticator *l = CONTAINER_OF(ring, Authenticator, ring);

    if (changed) {
        token_cache_clear(&l->grants);
        authenticator_check_again(l);
    }
    l->ops->keys_fetched(l->owner);
}

/* Those that the index does not have. */
static void log_tokens(const Authenticator *l, const Tokens *tokens, const char *event) {
    static LogLimit limit;
    DigestText hash;

    for (const Token *t = tokens->all; t && t < tokens->all + tokens->count; t++)
        if (!find_token(l, &t->digest) && log_limit_allows(&limit, 1000, "tokens"))
            log_entry(LOG_INFO, (LogField[]){{"MCP_USER", slice_of(t->user)}, {0}},
                      "token %.8s of %s is %s", digest_format(&t->digest, &hash).data, t->user,
                      event);
}

static void authenticator_update_tokens(Authenticator *l) {
    const Tokens *both[] = {&l->config->auth.tokens, &l->file};

    free(l->index);
    l->n_tokens = 0;
    /* Without memory there are none, which lets nobody in. */
    l->index = calloc(both[0]->count + both[1]->count + 1, sizeof(Token *));
    for (size_t i = 0; l->index && i < ELEMENTSOF(both); i++)
        for (size_t j = 0; j < both[i]->count; j++)
            l->index[l->n_tokens++] = &both[i]->all[j];
    if (l->index)
        qsort(l->index, l->n_tokens, sizeof(Token *), compare_tokens);
    authenticator_check_again(l);
}

void authenticator_reconfigure(Authenticator *l) {
    key_ring_configure(&l->ring, &l->config->auth.oauth);
    /* Removals hold after the portal has been turned off. */
    if (l->config->auth.has_portal ||
        (l->config->auth.mode == AUTH_REQUIRED && portal_users_exist(&l->people)))
        portal_users_open(&l->people);
    else
        portal_users_close(&l->people);
    token_cache_clear(&l->grants);
    authenticator_update_tokens(l);
    l->ops->keys_fetched(l->owner);
}

void authenticator_set_tokens(Authenticator *l, Tokens *tokens) {
    CLEANUP(tokens_clear) Tokens old = l->file;

    if (l->index)
        log_tokens(l, tokens, "added");
    l->file = *tokens;
    *tokens = (Tokens){0};
    authenticator_update_tokens(l);
    log_tokens(l, &old, "revoked");
}

int authenticator_new(const FrontConfig *config, const AuthPaths *paths,
                      const AuthenticatorOps *ops, void *owner, Authenticator **authenticator) {
    CLEANUP(authenticator_free) Authenticator *l = malloc(sizeof *l);

    if (!l)
        return -ENOMEM;
    *l = (Authenticator){.config = config, .ops = ops, .owner = owner};
    token_cache_init(&l->grants);
    portal_users_init(&l->people, paths->portal_dir, authenticator_on_withdrawn);

    int r = key_ring_init(&l->ring, paths->keys_socket, authenticator_on_keys)
                ?: alarm_init(&l->expiry, authenticator_on_expiry);
    if (r == 0)
        *authenticator = TAKE_PTR(l);
    return r;
}

void authenticator_free(Authenticator **authenticator) {
    Authenticator *l = TAKE_PTR(*authenticator);

    if (!l)
        return;
    token_cache_clear(&l->grants);
    key_ring_clear(&l->ring);
    portal_users_close(&l->people);
    alarm_clear(&l->expiry);
    tokens_clear(&l->file);
    free(l->index);
    free(l);
}
