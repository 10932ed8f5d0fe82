/*
 * The people who can sign in. Each is a scratch object with the columns of its table, plus what is
 * derived from those and the settings: "groups", "isAdmin", and "until", when the person's access
 * lapses (0 for never).
 */
#pragma once

#include "lib/json/json-tree.h"

json_object *person_find(const char *name);
json_object *people_list(void);
bool people_have_passwords(void);

bool person_has_lapsed(json_object *person);

/* "active", "invited", "invitation expired" or "lapsed". */
const char *person_state(json_object *person);

/* Returns the person's claims, in the format of lib/auth/user.h. */
const char *person_claims(json_object *person);

/*
 * Converts names separated by commas or newlines to one per line. Returns NULL, with a `fault`, if
 * a name is invalid or there are too many.
 */
const char *groups_parse(const char *text, const char **fault);

/* Returns false if the name is taken. */
bool person_add(const char *name, const char *groups, bool is_admin);
void person_change(const char *name, const char *groups, bool is_admin);

/*
 * Both end the person's sign-ins and invitations. person_invite() also clears the password, and
 * returns the link to a new invitation.
 */
void person_set_password(const char *name, const char *hash);
const char *person_invite(const char *name);

/* Also removes the person's grants, tickets and credentials. Returns false for an unknown user. */
bool person_remove(const char *name);

/* The identity provider's claims about a person. */
typedef struct ProviderClaims {
    const char *login;  /* "oidc:SUB" */
    const char *email;  /* empty unless it is verified */
    const char *groups; /* one per line */
} ProviderClaims;

/*
 * Adds or updates the person. Returns them, or NULL and a `refusal`. A person whose claims no
 * longer match oidc.allow lapses at once.
 */
json_object *person_take_claims(const ProviderClaims *claims, const char **refusal);
void person_note_sign_in(const char *name);
