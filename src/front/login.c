#include "front/login.h"

#include <time.h>

#include "base/text.h"
#include "front/challenge.h"
#include "front/guard.h"
#include "front/serve.h"
#include "protocol/token/user.h"

/* The wall clock may be set meanwhile. */
#define EXPIRY_LOOK_MAX 60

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

static Front *front_of(Logins *l) {
    return CONTAINER_OF(l, Front, logins);
}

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

static Login check_oauth(Front *front, const Head *head, Slice token, const Digest *digest) {
    static const Verdict verdicts[] = {
        [OAUTH_VALID] = LOGIN_GOOD,
        [OAUTH_INVALID] = LOGIN_INVALID,
        [OAUTH_EXPIRED] = LOGIN_OAUTH_EXPIRED,
        [OAUTH_UNKNOWN_KEY] = LOGIN_NEEDS_KEYS,
        [OAUTH_LACKS_SCOPE] = LOGIN_LACKS_SCOPE,
    };
    Logins *l = &front->logins;
    OauthResult r =
        oauth_check(&l->grants, front->config, &l->ring.keys, token, digest, head->route);
    Login login = {verdicts[r.verdict], r.why, .credential = token, .is_oauth = true};

    if (r.grant) {
        login.user = r.grant->user;
        login.claims = r.grant->claims;
        login.expires = r.grant->expires;
    }
    return login;
}

static Login check(Front *front, const Head *head) {
    const AuthConfig *auth = &front->config->auth;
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
    const Token *token = find_token(&front->logins, &digest);
    if (token && token->expires > 0 && token->expires <= time(NULL))
        return (Login){LOGIN_INVALID, .why = "the token has expired"};
    if (token)
        return (Login){LOGIN_GOOD, .user = slice_of(token->user), .credential = credential,
                       .expires = token->expires};
    if (auth->oauth.issuer && bearer.size > 0)
        return check_oauth(front, head, bearer, &digest);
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

static void note_expiry(Logins *l, int64_t expires) {
    if (expires == 0 || (l->expiry.set && l->next_expiry <= expires))
        return;

    int64_t now = time(NULL), delay = MIN(MAX(expires - now, 1), EXPIRY_LOOK_MAX);
    l->next_expiry = now + delay;
    alarm_set(&l->expiry, (usec_t)delay * SECOND);
}

static void refuse(Request *r, const Login *login) {
    Front *front = request_front(r);

    if (login->verdict == LOGIN_NEEDS_KEYS && front->logins.ring.keys.count == 0) {
        request_refuse(r, HTTP_UNAVAILABLE,
                       "Unavailable: the relay has not been able to fetch the issuer's keys");
        return;
    }
    log_limited("refused a request from \"%.*s\" (auth): %s",
                SLICE_ARGS(slice_head(r->head.remote_address, 64)),
                login->verdict == LOGIN_MISSING ? "it has no credentials" : login->why);
    if (login->verdict == LOGIN_LACKS_SCOPE)
        challenge_for_scope(r, SLICE_NONE, login->why);
    else
        challenge_for_login(r, login->verdict != LOGIN_MISSING, login->why);
}

bool login_admit(Request *r) {
    Front *front = request_front(r);
    Login login = check(front, &r->head);
    Identity *identity = &r->identity;

    r->awaits_keys =
        login.verdict == LOGIN_NEEDS_KEYS && key_ring_ask_for_more(&front->logins.ring);
    channel_pause(&r->connection->channel, r->awaits_keys);
    if (r->awaits_keys) {
        list_append(&front->logins.awaiting_keys, &r->waiting_node);
        return true;
    }
    if (login.verdict != LOGIN_GOOD) {
        refuse(r, &login);
        return false;
    }

    /* The usual case under no login costs nothing. */
    if (front->config->auth.mode == AUTH_LOGIN)
        write_user(&identity->user, &front->config->auth, &login);
    buffer_append(&identity->claims, login.claims.size > 0 ? login.claims : SLICE_NONE);
    identity->credential = login.credential;
    identity->is_oauth = login.is_oauth;
    r->is_admitted = true;
    note_expiry(&front->logins, login.expires);
    if (!identity->user.failed && !identity->claims.failed &&
        identity->claims.size <= LINK_FIELD_MAX)
        return true;
    request_refuse(r, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
    return false;
}

/* A call may finish after its OAuth token has expired. So may HTTP+SSE, whose POSTs are checked. */
static bool outlives_its_token(const Request *r) {
    return r->exchange.operation != LINK_MCP_GET && !r->is_listen;
}

static bool is_still_welcome(Request *r) {
    Front *front = request_front(r);
    const AuthConfig *auth = &front->config->auth;
    Login login = check(front, &r->head);
    AUTO_BUFFER Buffer user = {0};

    if (auth->mode == AUTH_LOGIN)
        write_user(&user, auth, &login);
    if (login.verdict == LOGIN_GOOD)
        note_expiry(&front->logins, login.expires);
    return (login.verdict == LOGIN_GOOD ||
            (login.verdict == LOGIN_OAUTH_EXPIRED && outlives_its_token(r))) &&
           slice_equal(buffer_slice(&user), buffer_slice(&r->identity.user)) &&
           (auth->mode != AUTH_LOOPBACK || guard_is_local(&r->head));
}

static void logins_check_again(Logins *l) {
    alarm_cancel(&l->expiry);
    LIST_FOREACH(Connection, c, &front_of(l)->connections, node) {
        Request *r = c->request;

        if (!r || !r->is_admitted || is_still_welcome(r))
            continue;
        if (r->exchange.link)
            exchange_fail(r, "the caller's token has expired or has been revoked");
        else
            challenge_for_login(r, true, "the token has expired or has been revoked");
    }
}

static void logins_on_expiry(Alarm *alarm) {
    logins_check_again(CONTAINER_OF(alarm, Logins, expiry));
}

static void logins_release_waiting(Logins *l) {
    List waiting;

    list_take_all(&waiting, &l->awaiting_keys);
    for (Request *r; (r = LIST_FIRST(&waiting, Request, waiting_node));) {
        list_remove(&r->waiting_node);
        if (login_admit(r) && !r->awaits_keys && r->stage == STAGE_COMPLETE)
            serve(r);
    }
}

static void logins_on_keys(KeyRing *ring, bool changed) {
    Logins *l = CONTAINER_OF(ring, Logins, ring);

    if (changed) {
        grants_clear(&l->grants);
        logins_check_again(l);
    }
    logins_release_waiting(l);
}

void logins_update_tokens(Logins *l) {
    Tokens *both[] = {&front_of(l)->config->auth.tokens, &l->file};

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
    key_ring_configure(&l->ring, &front_of(l)->config->auth.oauth);
    grants_clear(&l->grants);
    logins_update_tokens(l);
    logins_release_waiting(l);
}

int logins_init(Logins *l, const char *keys_socket) {
    list_init(&l->awaiting_keys);
    grants_init(&l->grants);

    int r = alarm_init(&l->expiry, logins_on_expiry);
    return r < 0 ? r : key_ring_init(&l->ring, keys_socket, logins_on_keys);
}

void logins_clear(Logins *l) {
    if (l->grants.all.next)
        grants_clear(&l->grants);
    key_ring_clear(&l->ring);
    alarm_clear(&l->expiry);
    tokens_clear(&l->file);
    free(l->index);
}
