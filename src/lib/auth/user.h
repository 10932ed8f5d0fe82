/*
 * User names and claims. Each authentication method has its own namespace, so a user of one cannot
 * impersonate a user of another: a token user's name has no colon, and all other names have a
 * prefix.
 */
#pragma once

#include "lib/base/buffer.h"

#define USER_ANONYMOUS "anonymous"
#define USER_OAUTH "oauth:"
#define USER_OIDC "oidc:"
#define USER_NGINX "nginx:"
#define USER_SIZE_MAX 256

/* Claims are further facts from authentication, one a line, each with one of these prefixes. The
 * user's switches follow them, and then a narrowed token's limits: see switches.h, token-limits.h.
 */
#define CLAIM_GROUP "group:"
#define CLAIM_SCOPE "scope:"

/* When the portal last removed a user of this name. Distinguishes a later user of the name. */
#define CLAIM_SINCE "since:"
/* Returns that claim's value, which is absent if there is none. */
Slice claims_find_since(Slice claims);

/* Who is making a request. */
typedef struct Caller {
    Slice user, address;
    Slice claims;
    Slice headers; /* those that `headerEnv` names, as "HEADER:VALUE" lines */
} Caller;

/* Returns the header's value from Caller.headers, or an absent slice. */
Slice caller_find_header(Slice headers, const char *header);

/* Returns why `name` is invalid for a token's user, or NULL if it is valid. */
const char *user_name_fault(Slice name);

/* Returns true if the glob matches the user or, for "group:" and "scope:", one of the claims. */
bool user_matches(const char *pattern, Slice user, Slice claims);

bool claims_have(Slice claims, const char *prefix, const char *value);

/*
 * Writes how to show a user to a person: "Full Name <address>", from what the identity provider has
 * given. The user's own name is kept where no verified address stands for it, or it is no "oidc:".
 */
void user_write_label(Buffer *out, const char *user, const char *full_name, const char *email);

/* Returns true for a valid "oidc:SUB". */
bool user_is_provider_login(const char *name);
