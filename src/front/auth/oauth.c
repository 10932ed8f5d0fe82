#include "front/auth/oauth.h"

#include <time.h>

#include "lib/auth/jwt.h"
#include "lib/auth/user.h"
#include "lib/base/text.h"
#include "lib/http/url.h"
#include "lib/json/json-text.h"

#define GRANTS_SIZE_MAX (16 * MIB)

/* Clock skew, in seconds: an issuer whose clock is ahead sets "nbf" in our future. */
#define CLOCK_ALLOWANCE 5

void token_cache_init(TokenCache *cache) {
    *cache = (TokenCache){0};
    list_init(&cache->all);
}

static void token_cache_remove(TokenCache *cache, VerifiedToken *cached) {
    table_remove(&cache->table, &cached->entry);
    list_remove(&cached->node);
    cache->size -= cached->size;
    free(cached);
}

void token_cache_clear(TokenCache *cache) {
    LIST_FOREACH(VerifiedToken, cached, &cache->all, node)
        token_cache_remove(cache, cached);
    table_clear(&cache->table);
}

static VerifiedToken *token_cache_add(TokenCache *cache, const VerifiedToken *draft) {
    size_t size = sizeof *draft + draft->user.size + draft->claims.size + draft->audiences.size;
    VerifiedToken *cached = malloc(size);

    if (!cached)
        return NULL;
    while (cache->size + size > GRANTS_SIZE_MAX)
        token_cache_remove(cache, LIST_FIRST(&cache->all, VerifiedToken, node));

    char *storage = cached->storage;
    *cached = *draft;
    cached->user = slice_keep(&storage, draft->user);
    cached->claims = slice_keep(&storage, draft->claims);
    cached->audiences = slice_keep(&storage, draft->audiences);
    cached->size = size;
    list_init(&cached->node);
    table_insert(&cache->table, &cached->entry, digest_key(&cached->digest));
    cache->size += size;
    return cached;
}

static OauthResult invalid(const char *why) {
    return (OauthResult){OAUTH_INVALID, why, NULL};
}

static OauthResult check_signature(Slice token, const Jwt *jwt, const JwkSet *keys) {
    switch (jwk_set_verify(keys, jwt->algorithm, jwt->key_id, token)) {
    case JWK_VALID:
        return (OauthResult){OAUTH_VALID, NULL, NULL};
    case JWK_BAD_ALGORITHM:
        return invalid("the token is not signed by RSA, ECDSA or EdDSA");
    case JWK_UNKNOWN_KEY:
        return (OauthResult){OAUTH_UNKNOWN_KEY, "the token is signed by an unknown key", NULL};
    default:
        /* Some issuers reuse the old key's id for a new key. */
        return (OauthResult){OAUTH_UNKNOWN_KEY, "the token's signature is wrong", NULL};
    }
}

static OauthResult read_claims(TokenCache *cache, const OauthConfig *config, const Jwt *jwt,
                               const Digest *digest) {
    AUTO_BUFFER Buffer user = {0}, claims = {0}, audiences = {0};
    char storage[USER_SIZE_MAX - sizeof USER_OAUTH];
    Slice value = jwt_claim(jwt, config->user_claim);
    Slice name = jtext_is_number(value) && value.size <= sizeof storage
                     ? value
                     : jtext_string_content(value, storage, sizeof storage);
    Slice verified = jwt_claim(jwt, "email_verified");

    if (jwt_is_for_another_purpose(jwt))
        return invalid("the token is an ID token or the like, and no access token");
    if (name.size == 0 || !text_is_printable(name))
        return invalid("the token names no user (auth.oauth.userClaim)");
    if (strcmp(config->user_claim, "email") == 0 &&
        (slice_is(verified, "false") || jtext_string_is(verified, SLICE("false"))))
        return invalid("the token's email address is not verified (auth.oauth.userClaim)");
    if (jwt_claim(jwt, "cnf").data)
        return invalid("the token is bound to a key of the client's, and is no bearer token");

    buffer_printf(&user, USER_OAUTH "%.*s", SLICE_ARGS(name));
    jwt_write_lines(&claims, CLAIM_SCOPE, jwt_claim(jwt, "scope"), true);
    jwt_write_lines(&claims, CLAIM_SCOPE, jwt_claim(jwt, "scp"), true);
    if (config->groups_claim)
        jwt_write_lines(&claims, CLAIM_GROUP, jwt_claim(jwt, config->groups_claim), false);
    jwt_write_lines(&audiences, "", jwt_claim(jwt, "aud"), false);

    if (claims.size > UINT16_MAX)
        return invalid("the token has too many groups and scopes: they may take 64 KiB");

    VerifiedToken draft = {.digest = *digest,
                           .not_before = jwt_time(jwt, "nbf", 0, INT64_MAX),
                           .expires = jwt_time(jwt, "exp", 0, 0),
                           .user = buffer_slice(&user),
                           .claims = buffer_slice(&claims),
                           .audiences = buffer_slice(&audiences)};
    VerifiedToken *cached =
        user.failed || claims.failed || audiences.failed ? NULL : token_cache_add(cache, &draft);
    return cached ? (OauthResult){OAUTH_VALID, NULL, cached}
                  : invalid("the relay is out of memory");
}

static OauthResult verify(TokenCache *cache, const OauthConfig *config, const JwkSet *keys,
                          Slice token, const Digest *digest) {
    CLEANUP(jwt_clear) Jwt jwt = {0};

    if (!jwt_parse(token, &jwt))
        return invalid("the token is unknown, and no JWT");
    /* Checked first, so that another issuer's token cannot trigger a key fetch. */
    if (!jtext_string_is(jwt_claim(&jwt, "iss"), slice_of(config->issuer)))
        return invalid("the token is from another issuer (auth.oauth.issuer)");

    OauthResult result = check_signature(token, &jwt, keys);
    return result.verdict == OAUTH_VALID ? read_claims(cache, config, &jwt, digest) : result;
}

static bool is_own_url(Slice url, Slice base, Slice route) {
    const char *slash = route.size > 0 ? memrchr(route.data, '/', route.size) : NULL;

    if (url.size > 0 && url.data[url.size - 1] == '/')
        url.size--;
    if (!slice_equal_nocase(slice_take(&url, base.size), base))
        return false;
    if (url.size == 0 || slice_equal(url, route))
        return true;
    return slash && slice_eat(&url, slice_head(route, slash - route.data)) &&
           (url.size == 0 || slice_is(url, "/mcp") || slice_is(url, "/sse"));
}

bool oauth_audience_covers(Slice audience, const FrontConfig *config, Slice route) {
    AUTO_BUFFER Buffer encoded = {0};

    url_write_path(&encoded, route);
    return is_own_url(audience, slice_of(config->public_url), buffer_slice(&encoded));
}

static bool is_for_us(const VerifiedToken *cached, const FrontConfig *config, Slice route) {
    char *const *wanted = config->auth.oauth.audiences;

    for (char *const *audience = wanted; audience && *audience; audience++)
        if (claims_have(cached->audiences, "", *audience))
            return true;
    if (wanted)
        return false;

    for (Slice rest = cached->audiences, line; slice_split(&rest, '\n', &line);)
        if (oauth_audience_covers(line, config, route))
            return true;
    return false;
}

OauthResult oauth_check(TokenCache *cache, const FrontConfig *config, const JwkSet *keys,
                        Slice token, const Digest *digest, Slice route) {
    const OauthConfig *oauth = &config->auth.oauth;
    VerifiedToken *cached = TABLE_FIND(&cache->table, digest_key(digest), VerifiedToken, entry);
    int64_t now = time(NULL);

    if (!cached || !digest_equal(&cached->digest, digest)) {
        OauthResult result = verify(cache, oauth, keys, token, digest);

        if (result.verdict != OAUTH_VALID)
            return result;
        cached = (VerifiedToken *)result.grant;
    }
    list_append(&cache->all, &cached->node);

    if (!is_for_us(cached, config, route))
        return invalid("the token is for another audience (auth.oauth.audience)");
    if (cached->not_before > now + CLOCK_ALLOWANCE)
        return invalid("the token is not valid yet");
    if (cached->expires == 0)
        return invalid("the token does not say when it expires");
    for (char **scope = oauth->scopes; cached->expires > now && scope && *scope; scope++)
        if (!claims_have(cached->claims, CLAIM_SCOPE, *scope))
            return (OauthResult){OAUTH_LACKS_SCOPE, "the token lacks a scope (auth.oauth.scopes)",
                                 cached};
    return cached->expires > now ? (OauthResult){OAUTH_VALID, NULL, cached}
                                 : (OauthResult){OAUTH_EXPIRED, "the token has expired", cached};
}
