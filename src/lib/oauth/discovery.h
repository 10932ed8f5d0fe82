/* Finds out who issues the tokens for a server, and how. Each function waits, and explains a
 * failure in `problem`. */
#pragma once

#include "lib/http-client/fetch.h"

typedef struct IssuerWanted {
    const char *issuer;
    const char *key;     /* that its metadata must have */
    const char *ca_file; /* or NULL */
    bool is_lenient;     /* a slash at the end of the issuer's name does not count */
} IssuerWanted;

/* Its metadata, by RFC 8414 or OpenID Connect. `has_none`, which may be NULL, is set if it says so
 * at each place. */
json_object *issuer_discover(const IssuerWanted *wanted, bool *has_none, Buffer *problem);

/* How one MCP server is protected (RFC 9728). A zeroed one can be cleared. */
typedef struct Protection {
    char *resource;
    Buffer scopes; /* that it says to ask for, with spaces between */
    bool needs_dpop;
    json_object *issuer; /* the metadata */
} Protection;

/* `challenge` is the server's WWW-Authenticate header, or absent. */
bool protection_discover(const char *url, Slice challenge, Protection *p, Buffer *problem);
void protection_clear(Protection *p);

/* Whether a list in the metadata has that string. */
bool metadata_lists(json_object *metadata, const char *key, const char *value);
