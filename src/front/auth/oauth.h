/* Checks OAuth access tokens, and remembers those that it has checked, by their hash. */
#pragma once

#include "lib/auth/jwk.h"
#include "lib/base/list.h"
#include "lib/base/table.h"
#include "lib/config/front-config.h"

/* What a token with a good signature says. */
typedef struct VerifiedToken {
    TableEntry entry;
    List node;
    Digest digest;
    int64_t not_before, expires;
    Slice user, claims;
    Slice audiences; /* a line each */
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
    const char *why; /* in words for the client, which name the setting where there is one */
    const VerifiedToken *grant; /* until the next call */
} OauthResult;

void token_cache_init(TokenCache *grants);

/* For when the keys or the settings have changed. */
void token_cache_clear(TokenCache *grants);

/* `route` is the request's path below the relay's prefix. */
OauthResult oauth_check(TokenCache *grants, const FrontConfig *config, const JwkSet *keys,
                        Slice token, const Digest *digest, Slice route);

/* Whether it is the relay as a whole, this very route, or another route of the same server. */
bool oauth_audience_covers(Slice audience, const FrontConfig *config, Slice route);
