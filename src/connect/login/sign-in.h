/*
 * Gets a token, and waits for all that this takes: other processes, the issuer and a person. So it
 * runs in a process of its own, which reads a job from its input and writes the outcome.
 *
 * Both are JSON objects. A job has "url", the "settings" of login.h, the "grant" that has been in
 * use, the server's "challenge", and the flags "needsMoreScope", "hasRefreshed" and "mayAskPerson".
 * The outcome has the new "grant" and its "source", or a "problem".
 */
#pragma once

#include "lib/json/json-tree.h"

#define SIGN_IN_OPTION "--sign-in"
#define SIGN_IN_SIZE_MAX (4 * MIB)

typedef enum TokenSource { TOKEN_STORED, TOKEN_REFRESHED, TOKEN_NEW } TokenSource;

/* Where the login for these is kept, or NULL. */
char *sign_in_store_path(const char *url, json_object *settings);

/* Returns the exit status. */
int sign_in_main(void);
