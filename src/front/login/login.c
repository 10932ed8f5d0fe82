#include "front/login/login.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "base/text.h"
#include "front/login/challenge.h"
#include "front/login/guard.h"
#include "front/login/key-ring.h"
#include "front/login/oauth.h"
#include "front/login/people.h"
#include "protocol/link/link.h"
#include "protocol/link/portal-link.h"
#include "protocol/token/user.h"

/* The wall clock may be set meanwhile. */
#define EXPIRY_LOOK_MAX 60

struct Logins {
    const FrontConfig *config;
    const LoginOps *ops;
    void *owner;
    Tokens file;   /* those of 'mcp-relay token' */
    Token **index; /* these and the setting's, sorted by their hash */
    size_t n_tokens;
    KeyRing ring;
    Grants grants;
    People people;
    Alarm expiry;
    int64_t next_expiry;
};

typedef enum Verdict {
    LOGIN_GOOD,
    LOGIN_MISSING,
    LOGIN_INVALID,
    LOGIN_OAUTH_EXPIRED,
    LOGIN_LACKS_SCOPE,
    LOGIN_NEEDS_KEYS
} Verdict;

typedef struct Login {
    Verdict verdict;
    const char *why;
    const char *prefix; /* of the user's name */
    Slice user, claims, credential;
    bool is_oauth;
    int64_t expires;
} Login;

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
static const Token *find_token(const Logins *l, const Digest *digest) {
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

static Login check_oauth(Logins *l, const Head *head, Slice token, const Digest *digest) {
    static const Verdict verdicts[] = {
        [OAUTH_VALID] = LOGIN_GOOD,
        [OAUTH_INVALID] = LOGIN_INVALID,
        [OAUTH_EXPIRED] = LOGIN_OAUTH_EXPIRED,
        [OAUTH_UNKNOWN_KEY] = LOGIN_NEEDS_KEYS,
        [OAUTH_LACKS_SCOPE] = LOGIN_LACKS_SCOPE,
    };
    OauthResult r = oauth_check(&l->grants, l->config, &l->ring.keys, token, digest, head->route);
    Login login = {verdicts[r.verdict], r.why, .credential = token, .is_oauth = true};

    if (r.grant) {
        login.user = r.grant->user;
        login.claims = r.grant->claims;
        login.expires = r.grant->expires;
    }
    return login;
}

static Login check_portal(Logins *l, const Head *head, Slice credential, const Digest *digest) {
    const Person *person = NULL;
    const PortalToken *token = people_find_token(&l->people, credential, digest, &person);
    int64_t now = time(NULL);

    if (!token)
        return (Login){LOGIN_INVALID, .why = "the token is unknown, or has been revoked"};
    if (person->until > 0 && person->until <= now)
        return (Login){LOGIN_INVALID, .why = "the token has lapsed: sign in at the portal again"};
    if (token->audience &&
        !oauth_audience_covers(slice_of(token->audience), l->config, head->route))
        return (Login){LOGIN_INVALID, .why = "the token is for another audience"};

    /* The portal lists only a grant's latest tokens, so any other of that grant has expired. */
    bool is_over =
        !digest_equal(&token->digest, digest) || (token->expires > 0 && token->expires <= now);
    return (Login){
        !is_over          ? LOGIN_GOOD
        : token->audience ? LOGIN_OAUTH_EXPIRED
                          : LOGIN_INVALID,
        "the token has expired",
        .user = slice_of(person->user),
        .claims = buffer_slice(&person->claims),
        .credential = credential,
        .expires = is_over ? person->until
                           : MIN(token->expires ?: person->until, person->until ?: token->expires)};
}

/* Its user may be one of the portal's people too. */
static Login check_own(Logins *l, const Token *token, Slice credential) {
    const Person *person = people_find(&l->people, slice_of(token->user));

    if (token->expires > 0 && token->expires <= time(NULL))
        return (Login){LOGIN_INVALID, .why = "the token has expired"};
    /* One in the setting has no date, and so may be that of the name's earlier owner. */
    if (person && token->created < person->removed)
        return (Login){LOGIN_INVALID, .why = token->created > 0
                                                 ? "the token's user has been removed"
                                                 : "the token's user has been removed; a new one "
                                                   "of that name needs 'mcp-relay token add'"};
    return (Login){LOGIN_GOOD, .user = slice_of(token->user),
                   .claims = person && person->until == 0 && l->config->auth.has_portal
                                 ? buffer_slice(&person->claims)
                                 : SLICE_NONE,
                   .credential = credential, .expires = token->expires};
}

static Login check_credentials(Logins *l, const Head *head) {
    const AuthConfig *auth = &l->config->auth;
    Slice bearer = bearer_of(head->authorization);
    Slice credential = bearer.size > 0 ? bearer : slice_trim(head->api_key);

    if (auth->mode != AUTH_LOGIN)
        return (Login){LOGIN_GOOD, .user = SLICE(USER_ANONYMOUS)};
    if (auth->nginx_user && head->nginx_user.size > 0)
        return head->nginx_user.size < USER_SIZE_MAX - sizeof USER_NGINX &&
                       text_is_printable(head->nginx_user)
                   ? (Login){LOGIN_GOOD, .prefix = USER_NGINX, .user = head->nginx_user,
                             .credential = bearer}
                   : (Login){
                         LOGIN_INVALID,
                         .why =
                             "the name from nginx is too long or not printable (auth.nginxUser)"};
    if (credential.size == 0)
        return (Login){LOGIN_MISSING,
                       .why = "send a token in the Authorization header, as Bearer TOKEN"};

    Digest digest = digest_of(credential);
    const Token *token = find_token(l, &digest);
    if (token)
        return check_own(l, token, credential);
    if (auth->has_portal && slice_starts_with(credential, SLICE(PORTAL_TOKEN_PREFIX)))
        return check_portal(l, head, credential, &digest);
    if (auth->oauth.issuer && bearer.size > 0)
        return check_oauth(l, head, bearer, &digest);
    return (Login){LOGIN_INVALID, .why = "the token is unknown, or has been revoked"};
}

static void write_user(Buffer *out, const AuthConfig *auth, const Login *login) {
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
static Login close_link_to_removed(Logins *l, Login login) {
    AUTO_BUFFER Buffer user = {0};

    if (login.verdict != LOGIN_GOOD || !l->config->auth.links || (!login.is_oauth && !login.prefix))
        return login;
    write_user(&user, &l->config->auth, &login);

    const Person *person = people_find(&l->people, buffer_slice(&user));
    if (person && person->is_gone && !strchr(person->user, ':'))
        return (Login){LOGIN_INVALID,
                       .why = "the user that this login is linked to has been removed"};
    return login;
}

static Login check(Logins *l, const Head *head) {
    return close_link_to_removed(l, check_credentials(l, head));
}

static void write_identity(Logins *l, const Login *login, Identity *identity) {
    /* The usual case under no login costs nothing. */
    if (l->config->auth.mode == AUTH_LOGIN)
        write_user(&identity->user, &l->config->auth, login);
    buffer_append(&identity->claims, login->claims.size > 0 ? login->claims : SLICE_NONE);

    const Person *person = people_find(&l->people, buffer_slice(&identity->user));
    if (person && person->removed > 0)
        buffer_printf(&identity->claims, CLAIM_SINCE "%" PRId64 "\n", person->removed);
}

static bool has_outside_login(const AuthConfig *auth, Slice user) {
    return (auth->oauth.issuer && slice_starts_with(user, SLICE(USER_OAUTH))) ||
           (auth->nginx_user && slice_starts_with(user, SLICE(USER_NGINX)));
}

/* The best that the user could show. */
static Login find_login(Logins *l, Slice user) {
    const AuthConfig *auth = &l->config->auth;
    const Person *person = auth->has_portal ? people_find(&l->people, user) : NULL;
    Login login = {LOGIN_INVALID, .why = person && person->is_gone
                                             ? "they have been removed"
                                             : "no token, person or link has that name"};

    if (auth->mode != AUTH_LOGIN)
        return (Login){LOGIN_GOOD, .user = SLICE(USER_ANONYMOUS)};
    if (person && !person->is_gone && person->until > 0 && person->until <= time(NULL))
        login.why = "their sign-in at the provider has lapsed, or oidc.allow no longer admits them";
    else if (person && !person->is_gone)
        return (Login){LOGIN_GOOD, .user = user, .claims = buffer_slice(&person->claims)};

    for (size_t i = 0; login.verdict != LOGIN_GOOD && i < l->n_tokens; i++)
        if (slice_is(user, l->index[i]->user))
            login = check_own(l, l->index[i], SLICE_NONE);
    for (char **link = auth->links; login.verdict != LOGIN_GOOD && link && *link; link += 2)
        if (slice_is(user, link[1]) && has_outside_login(auth, slice_of(link[0])))
            login = close_link_to_removed(
                l, (Login){LOGIN_GOOD, .user = slice_of(link[0]), .is_oauth = true});
    return login.verdict != LOGIN_GOOD && has_outside_login(auth, user)
               ? (Login){LOGIN_GOOD, .user = user, .is_oauth = true}
               : login;
}

void logins_describe_user(Logins *l, Slice user, Slice claims, json_object *out) {
    CLEANUP(identity_clear) Identity identity = {0};
    AUTO_BUFFER Buffer linked = {0};

    write_user(&linked, &l->config->auth, &(Login){.user = user});

    Login login = find_login(l, buffer_slice(&linked));
    if (login.verdict != LOGIN_GOOD) {
        json_put_bytes(out, "unknown", slice_of(login.why));
        login.user = buffer_slice(&linked);
    } else if (l->config->auth.mode != AUTH_LOGIN && !slice_is(user, USER_ANONYMOUS))
        json_put_bytes(
            out, "remark",
            SLICE("there is no login (auth), so every caller is \"" USER_ANONYMOUS "\""));
    else if (login.is_oauth && claims.size == 0)
        json_put_bytes(
            out, "remark",
            SLICE(
                "that login is another program's; give a token's claims with --group and --scope"));
    write_identity(l, &login, &identity);
    buffer_append(&identity.claims, l->config->auth.mode == AUTH_LOGIN ? claims : SLICE_NONE);
    json_put_bytes(out, "user",
                   identity.user.size > 0 ? buffer_slice(&identity.user) : SLICE(USER_ANONYMOUS));
    json_put_bytes(out, "claims", buffer_slice(&identity.claims));
}

static void note_expiry(Logins *l, int64_t expires) {
    if (expires == 0 || (l->expiry.set && l->next_expiry <= expires))
        return;

    int64_t now = time(NULL), delay = MIN(MAX(expires - now, 1), EXPIRY_LOOK_MAX);
    l->next_expiry = now + delay;
    alarm_set(&l->expiry, (usec_t)delay * SECOND);
}

static void refuse(const Logins *l, Request *r, const Login *login) {
    if (login->verdict == LOGIN_NEEDS_KEYS && l->ring.keys.count == 0) {
        request_refuse(r, HTTP_UNAVAILABLE,
                       "Unavailable: the relay has not been able to fetch the issuer's keys");
        return;
    }
    log_limited("refused a request %s%.*s%sfrom \"%.*s\" (auth): %s",
                login->user.size > 0 ? "by " : "", SLICE_ARGS(login->user),
                login->user.size > 0 ? " " : "",
                SLICE_ARGS(slice_head(request_head(r)->remote_address, 64)),
                login->verdict == LOGIN_MISSING ? "it has no credentials" : login->why);
    if (login->verdict == LOGIN_LACKS_SCOPE)
        challenge_for_scope(r, l->config, SLICE_NONE, login->why);
    else
        challenge_for_login(r, l->config, login->verdict != LOGIN_MISSING, login->why);
}

LoginResult login_admit(Logins *l, Request *r, Identity *identity) {
    Login login = check(l, request_head(r));

    if (login.verdict == LOGIN_NEEDS_KEYS && key_ring_ask_for_more(&l->ring))
        return LOGIN_WAITS;
    if (login.verdict != LOGIN_GOOD) {
        refuse(l, r, &login);
        return LOGIN_REFUSED;
    }

    write_identity(l, &login, identity);
    identity->credential = login.credential;
    identity->is_oauth = login.is_oauth;
    note_expiry(l, login.expires);
    if (!identity->user.failed && !identity->claims.failed &&
        identity->claims.size <= LINK_FIELD_MAX)
        return LOGIN_ADMITTED;
    request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    return LOGIN_REFUSED;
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

bool login_still_holds(Logins *l, const Head *head, const Identity *identity, bool outlives_token) {
    const AuthConfig *auth = &l->config->auth;
    Login login = check(l, head);
    AUTO_BUFFER Buffer user = {0};

    if (auth->mode == AUTH_LOGIN)
        write_user(&user, auth, &login);
    if (login.verdict == LOGIN_GOOD || (login.verdict == LOGIN_OAUTH_EXPIRED && !login.is_oauth))
        note_expiry(l, login.expires);
    return (login.verdict == LOGIN_GOOD ||
            (login.verdict == LOGIN_OAUTH_EXPIRED && outlives_token)) &&
           slice_equal(buffer_slice(&user), buffer_slice(&identity->user)) &&
           (login.is_oauth || has_all_claims(login.claims, buffer_slice(&identity->claims))) &&
           (auth->mode != AUTH_LOOPBACK || guard_is_local(head));
}

static void logins_check_again(Logins *l) {
    alarm_cancel(&l->expiry);
    l->ops->check_again(l->owner);
}

static void logins_on_expiry(Alarm *alarm) {
    logins_check_again(CONTAINER_OF(alarm, Logins, expiry));
}

static void logins_on_withdrawn(Task *task) {
    logins_check_again(CONTAINER_OF(task, Logins, people.withdrawn));
}

static void logins_on_keys(KeyRing *ring, bool changed) {
    Logins *l = CONTAINER_OF(ring, Logins, ring);

    if (changed) {
        grants_clear(&l->grants);
        logins_check_again(l);
    }
    l->ops->keys_fetched(l->owner);
}

/* Those that the index does not have. */
static void log_tokens(const Logins *l, const Tokens *tokens, const char *event) {
    static LogLimit limit;
    DigestText hash;

    for (const Token *t = tokens->all; t && t < tokens->all + tokens->count; t++)
        if (!find_token(l, &t->digest) && log_limit_allows(&limit, 1000, "tokens"))
            log_entry(LOG_INFO, (LogField[]){{"MCP_USER", slice_of(t->user)}, {0}},
                      "token %.8s of %s is %s", digest_format(&t->digest, &hash).data, t->user,
                      event);
}

static void logins_update_tokens(Logins *l) {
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
    logins_check_again(l);
}

void logins_reconfigure(Logins *l) {
    key_ring_configure(&l->ring, &l->config->auth.oauth);
    /* Removals hold after the portal has been turned off. */
    if (l->config->auth.has_portal ||
        (l->config->auth.mode == AUTH_LOGIN && people_exist(&l->people)))
        people_open(&l->people);
    else
        people_close(&l->people);
    grants_clear(&l->grants);
    logins_update_tokens(l);
    l->ops->keys_fetched(l->owner);
}

void logins_set_tokens(Logins *l, Tokens *tokens) {
    CLEANUP(tokens_clear) Tokens old = l->file;

    if (l->index)
        log_tokens(l, tokens, "added");
    l->file = *tokens;
    *tokens = (Tokens){0};
    logins_update_tokens(l);
    log_tokens(l, &old, "revoked");
}

int logins_new(const FrontConfig *config, const LoginPlaces *places, const LoginOps *ops,
               void *owner, Logins **logins) {
    CLEANUP(logins_free) Logins *l = malloc(sizeof *l);

    if (!l)
        return -ENOMEM;
    *l = (Logins){.config = config, .ops = ops, .owner = owner};
    grants_init(&l->grants);
    people_init(&l->people, places->portal_folder, logins_on_withdrawn);

    int r = key_ring_init(&l->ring, places->keys_socket, logins_on_keys)
                ?: alarm_init(&l->expiry, logins_on_expiry);
    if (r == 0)
        *logins = TAKE_PTR(l);
    return r;
}

void logins_free(Logins **logins) {
    Logins *l = TAKE_PTR(*logins);

    if (!l)
        return;
    grants_clear(&l->grants);
    key_ring_clear(&l->ring);
    people_close(&l->people);
    alarm_clear(&l->expiry);
    tokens_clear(&l->file);
    free(l->index);
    free(l);
}
