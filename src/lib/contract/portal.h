/*
 * The portal's interface to the other programs: its tokens, its URLs and the logins file.
 *
 * The logins file carries tokens to the front. Its first line is {"format":1}. Each other line is
 * the complete state of one user, and replaces any earlier line for that user:
 *
 *   {"user": NAME, "groups": [...], "until": TIME, "removed": TIME, "gone": BOOL,
 *    "tokens": [{"grant": ID, "hash": HEX, "expires": TIME, "audience": URL}],
 *    "limitedTokens": [{..., "limits": TEXT}], "suspended": true, "ofProvider": true,
 *    "switches": TEXT}
 *
 * A time of 0 means never. After "until", none of the user's tokens is valid. A token that
 * 'mcp-relay token' created before "removed" is invalid too. "gone" means that no user has this
 * name now. A personal token has no audience. A grant stays listed until it is revoked, if only
 * with an expired token. The portal appends lines, or replaces the file.
 *
 * The last four keys are there only where they apply. For "switches", see lib/auth/switches.h. No
 * login of a "suspended" user counts, and for one "ofProvider", "until" also holds for the relay's
 * own tokens. Tokens with limits (see lib/auth/token-limits.h) are listed apart, so that a front
 * that cannot limit them has none.
 *
 * The portal cannot read the configuration, so root builds these settings and sends them:
 *
 *   publicUrl, path   where the relay is, and the path of the URL that serves the most
 *   tokenLifetime     in seconds
 *   clientMetadata    whether clients may have a metadata document
 *   database          the URL of PostgreSQL, if it is used
 *   oidc              if there is an identity provider: "issuer", "clientId", "clientSecret",
 *                     "scope", "groupsClaim", "caFile", "allow", "admins", "assertions", and in
 *                     seconds "maxAge" and "recheck"
 *   links             auth.links, as an object
 *   auditors          patterns, as is addServers
 *   addRefusal        why no server can be added on this relay, if that is so
 *   added             those that were, by name: "name", "pool", "addedBy", "allow", "origin"
 *   leftOut           the pools of added servers whose files have a mistake
 *   hasApprovals      some rule asks; hasRecord: some calls are recorded
 *   pools             their names
 *   servers           those that need user credentials: "name", "pool", "destination", "fields"
 *                     (each with "name", "label", "link" and "isOperand"), and perhaps "oauth"
 *                     (with "url", "clientId", "clientSecret", "scope", "issuer", "params", and as
 *                     "env" the entry's variables for certificates and proxies)
 *   isComplete        no entry was skipped, so a server that is not listed does not exist
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"

#define LOGINS_FILE "logins"
#define LOGINS_FORMAT 1

/* Paths below publicUrl. nginx/location.conf routes them to the portal. */
#define PORTAL_PATH "/portal"
#define PORTAL_SERVER_PAGE "/account/server"
#define PORTAL_APPROVAL_PAGE "/account/approval"

/* A token is a prefix, its user's tag, its grant's id and a Secret. Tags and ids are in hex. */
#define PORTAL_TOKEN_PREFIX "mcpp_"
#define PORTAL_REFRESH_PREFIX "mcpf_"
#define PORTAL_ID_SIZE 16

uint64_t portal_tag_of(Slice user);
bool portal_id_parse(Slice text, uint64_t *id);

/* Returns false unless the token starts like an access token or a personal token. */
bool portal_token_parse(Slice token, uint64_t *tag, uint64_t *grant);

/* Writes the URL of the page where only this user can enter credentials for the server. */
void portal_write_server_link(Buffer *out, const char *public_url, const char *server, Slice user);

#define GRANT_TYPE_JWT_BEARER "urn:ietf:params:oauth:grant-type:jwt-bearer"

typedef struct PortalFeatures {
    bool client_metadata, assertions;
} PortalFeatures;

/* The issuer's metadata (RFC 8414). */
void portal_write_metadata(Buffer *out, const char *public_url, PortalFeatures features);

/*
 * In a destination (see config/destination.h), separates the program from the hosts of
 * sandbox.secrets. A credential that was given for the program alone stays valid once the injector
 * holds it instead, but not the other way round.
 */
#define DESTINATION_HOSTS ", hosts "
