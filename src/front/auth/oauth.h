/* Validates OAuth access tokens, and caches the verified ones by their hash. */
#pragma once

#include "lib/auth/jwk.h"
#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/config/front-config.h"

/* The contents of a token whose signature is valid. */
typedef struct VerifiedToken {
    TableEntry entry;
    List node;
    Digest digest;
    int64_t not_before, expires;
    Slice user, claims;
    Slice audiences; /* one per line */
    size_t size;
    char storage[];
} VerifiedToken;

typedef struct TokenCache {
    Table table;
    List all; /* the least recently used first */
    size_t size;
} TokenCache;

typedef enum OauthVerdict {
    OAUTH_VALID,
    OAUTH_INVALID,
    OAUTH_EXPIRED,
    OAUTH_UNKNOWN_KEY,
    OAUTH_LACKS_SCOPE
} OauthVerdict;

typedef struct OauthResult {
    OauthVerdict verdict;
    const char *why;            /* message for the client; names the relevant setting, if any */
    const VerifiedToken *grant; /* valid until the next call */
} OauthResult;

void token_cache_init(TokenCache *grants);

/* Must be called when the keys or the settings have changed. */
void token_cache_clear(TokenCache *grants);

/* `route` is the request's path below the relay's prefix. */
OauthResult oauth_check(TokenCache *grants, const FrontConfig *config, const JwkSet *keys,
                        Slice token, const Digest *digest, Slice route);

/* Returns true if `audience` is the whole relay, this route, or another route of its server. */
bool oauth_audience_covers(Slice audience, const FrontConfig *config, Slice route);
