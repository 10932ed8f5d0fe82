/* Where an issuer may send a browser. */
#pragma once

#include "lib/base/buffer.h"

#define REDIRECT_URI_MAX 1024

/* Why a client may not have this redirection URI, as the end of a sentence; or NULL. */
const char *redirect_uri_fault(const char *uri);

/* Exactly, except that on loopback any port will do (RFC 8252). */
bool redirect_uri_matches(const char *registered, const char *given);

/* These two are for a URI with no fault. The second gives its host, or else its scheme and "://".
 */
bool redirect_uri_is_loopback(const char *uri);
void redirect_uri_write_destination(Buffer *out, const char *uri);

/* Whether a path and a query stay below whatever is put in front of them. */
bool redirect_is_own_path(const char *path);
