/*
 * OAuth grants (what a person has allowed a client), and their tokens. A personal token is a grant
 * too. Each grant is a scratch object with the columns of its table.
 *
 * Only hashes of tokens are stored, yet a repeated request gets the same tokens: they are derived
 * from the secret that the client has `presented`, and from the grant's salt.
 */
#pragma once

#include "lib/json/json-tree.h"

#define PERSONAL_TOKENS_MAX 50
#define GRANT_UNUSED_SECONDS (90 * DAY_SECONDS)

/* Returns the token, or NULL if the person has too many. With 0 seconds it never expires. */
const char *grant_add_personal(const char *owner, const char *label, const char *limits,
                               int64_t seconds);

/* Finds the grant of any kind of token. The result also has that token's "token_generation". */
json_object *grant_find_by_token(const char *token);

json_object *grants_list(const char *owner, bool personal);
json_object *grant_find(const char *owner, const char *id);
bool grant_revoke(const char *owner, const char *id, const char *why);
void grants_revoke_by_code(const char *code);

/* For the logins file. */
json_object *grants_list_tokens(const char *owner);

/* `uses` has a time for each grant's id. */
void grants_note_uses(json_object *uses);
void grants_expire(void);

typedef enum Rotation {
    ROTATION_DUE,      /* it is the latest refresh token */
    ROTATION_REPEATED, /* it has a successor, which nobody has used */
    ROTATION_REUSED,
} Rotation;

Rotation grant_rotation_of(json_object *grant);

/* The functions below must be called inside a transaction. */

/*
 * `approved` has the "owner", "client", "label", "destination", "audience", "scope" and
 * "client_keys". The grant expires shortly, unless it is confirmed.
 */
json_object *grant_add(json_object *approved, const char *code);
/* Drops the other grants of its code. Returns false if it has been revoked meanwhile. */
bool grant_confirm(json_object *grant);

/* A person has one grant for all the assertions that a client trades. It ends with its tokens. */
json_object *grant_find_or_add_asserted(json_object *given);

void grant_renew(json_object *grant, int64_t seconds);
/* Spends the latest refresh token. */
void grant_rotate(json_object *grant);

/* Returns a token response. */
json_object *grant_issue_access_token(json_object *grant, const char *presented,
                                      const char *audience);
const char *grant_issue_refresh_token(json_object *grant, const char *presented);
