/*
 * The people who can sign in. Each is a scratch object with the columns of its table, and with what
 * follows from those and the plan: "groups", "isAdmin", and "until" when all of theirs lapses.
 */
#pragma once

#include "lib/json/json-tree.h"

json_object *person_find(const char *name);
json_object *people_list(void);
bool people_have_passwords(void);

bool person_has_lapsed(json_object *person);

/* "active", "invited", "invitation expired" or "lapsed". */
const char *person_state(json_object *person);

/* As user.h has them. */
const char *person_claims(json_object *person);

/* Makes lines of names with commas or line ends between. NULL, with a `fault`, if one will not do.
 */
const char *groups_parse(const char *text, const char **fault);

/* False if the name is taken. */
bool person_add(const char *name, const char *groups, bool is_admin);
void person_change(const char *name, const char *groups, bool is_admin);

/* Each ends the person's sign-ins and any invitation. The second gives the link to a new one. */
void person_set_password(const char *name, const char *hash);
const char *person_invite(const char *name);

/* With all that is theirs. False if nothing is known of that user. */
bool person_remove(const char *name);

/* What the provider has said of somebody. */
typedef struct ProviderClaims {
    const char *login;  /* "oidc:SUB" */
    const char *email;  /* empty unless it is verified */
    const char *groups; /* a line each */
} ProviderClaims;

/* Gives the person, or NULL and a `refusal`. One whom the provider no longer lets in lapses at
 * once. */
json_object *person_take_claims(const ProviderClaims *claims, const char **refusal);
void person_note_sign_in(const char *name);
