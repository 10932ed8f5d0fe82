/* Validates OAuth redirect URIs, and paths that a browser is sent back to. */
#pragma once

#include "lib/base/buffer.h"

#define REDIRECT_URI_MAX 1024

/* Returns why a client may not use this redirect URI, as the end of a sentence; or NULL. */
const char *redirect_uri_fault(const char *uri);

/* Requires an exact match, except that a loopback URI matches with any port (RFC 8252). */
bool redirect_uri_matches(const char *registered, const char *given);

/*
 * These two require a valid URI. The destination is the host of an http(s) URI, and otherwise the
 * scheme and "://".
 */
bool redirect_uri_is_loopback(const char *uri);
void redirect_uri_write_destination(Buffer *out, const char *uri);

/* Blocks open redirects: true if the path and query stay below any base URL put before them. */
bool redirect_is_own_path(const char *path);
