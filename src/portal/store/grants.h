/*
 * OAuth grants (what a person has allowed a client), and their tokens. A personal token is a grant
 * too. Each grant is a scratch object with the columns of its table.
 */
#pragma once

#include "lib/json/json-tree.h"

#define PERSONAL_TOKENS_MAX 50

/* `approved` has the "owner", "client", "label", "destination", "audience" and "scope". */
json_object *grant_add(json_object *approved, const char *code);

/* Returns the token, or NULL if the person has too many. With 0 seconds it never expires. */
const char *grant_add_personal(const char *owner, const char *label, int64_t seconds);

/* Finds the grant of any kind of token. The result also has that token's "token_generation". */
json_object *grant_find_by_token(const char *token);
json_object *grant_find_by_code(const char *code);

json_object *grants_list(const char *owner, bool personal);
bool grant_revoke(const char *owner, const char *id, const char *why);

typedef enum Rotation {
    ROTATION_DUE,      /* it is the latest refresh token */
    ROTATION_REPEATED, /* just used, as by another window of the same client */
    ROTATION_REUSED,
} Rotation;

Rotation grant_rotation_of(json_object *grant);

/* Adds the fields of a token response to `out`. */
void grant_issue_tokens(json_object *grant, Rotation rotation, const char *audience,
                        json_object *out);

/* For the logins file. */
json_object *grants_list_tokens(const char *owner);

void grants_expire(void);
