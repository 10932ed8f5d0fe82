/*
 * The people who can sign in. Each is a scratch object with the columns of its table, plus what is
 * derived from those and the settings:
 *
 *   groups, isAdmin, isAdminByProvider, isFromProvider
 *   shownName    what to call them on a page; with hasAddress, their address belongs below that
 *   signInUntil  when what they have got by signing in lapses; 0 for never
 *   until        the same, or later if an assertion vouches for them
 */
#pragma once

#include "lib/json/json-tree.h"

json_object *person_find(const char *name);
/* Returns the name of the one person who has `given` but for its case, or else `given`. */
const char *person_spelled(const char *given);
/* Takes a user's name, or the address of one person, and returns the name. */
const char *person_meant(const char *given);
json_object *people_list(void);
bool people_have_passwords(void);

/* Returns a row with the "name" of each person who has that verified address. */
json_object *people_with_address(const char *email);

/* Gives each row that has a "user" their "isPerson", "shownName", "hasAddress", "fullName" and
 * "email". */
void people_add_names(json_object *rows);
/* See user_write_label(). */
const char *person_label(const char *name);

bool person_must_sign_in(json_object *person);
bool person_is_suspended(json_object *person);

/* "active", "invited", "invitation expired", "never signed in", "lapsed" or "suspended". */
const char *person_state(json_object *person);

/* Returns the person's claims, in the format of lib/auth/user.h. */
const char *person_claims(json_object *person);
bool person_fits(json_object *person, json_object *patterns);

/*
 * Converts names separated by commas or newlines to one per line. Returns NULL, with a `fault`, if
 * a name is invalid or there are too many.
 */
const char *groups_parse(const char *text, const char **fault);
/* The other way round: with commas between them. */
const char *groups_format(const char *lines);

/* Returns false if the name is taken. */
bool person_add(const char *name, const char *groups, bool is_admin);

bool person_is_as_given(json_object *person, const char *groups, bool is_admin);
/* Both return true if that has changed anything. */
bool person_change(const char *name, const char *groups, bool is_admin);
bool person_suspend(const char *name, bool is_suspended);

/*
 * Both end the person's sign-ins and invitations. person_invite() also clears the password, and
 * returns the link to a new invitation.
 */
void person_set_password(const char *name, const char *hash);
const char *person_invite(const char *name);

/* Also removes the person's grants, tickets and credentials. Returns false for an unknown user. */
bool person_remove(const char *name);

void person_note_sign_in(const char *name);

/* The identity provider's claims about a person. */
typedef struct ProviderClaims {
    const char *login;  /* "oidc:SUB" */
    const char *email;  /* empty unless it is verified */
    const char *groups; /* one per line */
    const char *full_name;
} ProviderClaims;

/* `setting` is "allow" or "admins". */
bool provider_claims_fit(const ProviderClaims *claims, const char *setting);
