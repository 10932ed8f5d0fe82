/*
 * The names of users. Each way of logging in has names of its own, so none can pass for another's:
 * a token's user has no colon, and the others have a prefix.
 */
#pragma once

#include "lib/base/slice.h"

#define USER_ANONYMOUS "anonymous"
#define USER_OAUTH "oauth:"
#define USER_OIDC "oidc:"
#define USER_NGINX "nginx:"
#define USER_SIZE_MAX 256

/* What else a login says about a caller, as lines that begin with one of these. */
#define CLAIM_GROUP "group:"
#define CLAIM_SCOPE "scope:"

/* When the portal last removed someone of that name, which tells the next such person from them. */
#define CLAIM_SINCE "since:"

/* Who is asking. */
typedef struct Caller {
    Slice user, address;
    Slice claims;
    Slice headers; /* those that `headerEnv` names, as "HEADER:VALUE" lines */
} Caller;

/* The value in those lines, or absent. */
Slice caller_find_header(Slice headers, const char *header);

/* Why it will not do as the name of a token's user; NULL if it will. */
const char *user_name_fault(Slice name);

/* Whether a glob fits the user or, if it begins like a claim, one of the claims. */
bool user_fits(const char *pattern, Slice user, Slice claims);

bool claims_have(Slice claims, const char *prefix, const char *value);
