/*
 * What the portal and the other programs agree on: its tokens, its URLs and its file of logins.
 *
 * The file is how tokens reach the front. Its first line is {"format":1}. Each other says all that
 * there is to say of one user, and replaces any earlier line of that user's:
 *
 *   {"user": NAME, "groups": [...], "until": TIME, "removed": TIME, "gone": BOOL,
 *    "tokens": [{"grant": ID, "hash": HEX, "expires": TIME, "audience": URL}]}
 *
 * A time of 0 is never. After "until" no token of the user's counts, nor does one of 'mcp-relay
 * token' from before "removed". While it is "gone", nobody has that name. A personal token has no
 * audience. A grant is listed, if only by a token that has expired, until it is revoked. The portal
 * appends lines, or replaces the file.
 *
 * The portal cannot read the configuration, so root makes its settings and hands them over:
 *
 *   publicUrl, path   where the relay is, and the path of the URL that serves the most
 *   tokenLifetime     in seconds
 *   database          the URL of PostgreSQL, if it is used
 *   oidc              if there is an identity provider: "issuer", "clientId", "clientSecret",
 *                     "scope", "groupsClaim", "caFile", "allow", "admins", and "maxAge" in seconds
 *   links             auth.links, as an object
 *   pools             their names
 *   servers           those that need user credentials: "name", "pool", "destination", "fields"
 *                     (each with "name", "label", "link" and "isOperand"), and perhaps "oauth"
 *                     (with "url", "clientId", "clientSecret" and "scope")
 *   isComplete        no entry was skipped, so a server that is not listed does not exist
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"

#define LOGINS_FILE "logins"
#define LOGINS_FORMAT 1

/* Below publicUrl. nginx/location.conf sends these to the portal. */
#define PORTAL_PATH "/portal"
#define PORTAL_SERVER_PAGE "/account/server"

/* A token is a prefix, its user's tag, its grant's id and a Secret. Tags and ids are hexadecimal.
 */
#define PORTAL_TOKEN_PREFIX "mcpp_"
#define PORTAL_REFRESH_PREFIX "mcpf_"
#define PORTAL_ID_SIZE 16

uint64_t portal_tag_of(Slice user);
bool portal_id_parse(Slice text, uint64_t *id);

/* False unless it begins like an access token or a personal one. */
bool portal_token_parse(Slice token, uint64_t *tag, uint64_t *grant);

/* The page on which that user, and nobody else, gives their credentials for the server. */
void portal_write_server_link(Buffer *out, const char *public_url, const char *server, Slice user);

/* The issuer's metadata (RFC 8414). */
void portal_write_metadata(Buffer *out, const char *public_url);

/*
 * Ends the part of a destination that names a program, where the hosts of sandbox.secrets follow.
 * What was given to the program itself may also be kept outside of it, but not the other way round.
 */
#define DESTINATION_HOSTS ", hosts "
