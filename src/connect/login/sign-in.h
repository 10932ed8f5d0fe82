/*
 * Obtains a token, blocking on other processes, the issuer and a person. It therefore runs in a
 * helper process, which reads a job from standard input and writes the outcome to standard output.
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

/* Returns the path of the stored grant for this URL and these settings, or NULL. */
char *sign_in_store_path(const char *url, json_object *settings);

/* Returns the exit status. */
int sign_in_main(void);
