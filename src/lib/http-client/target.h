/*
 * Checks on where a request for a URL goes, using libcurl's own parser. Every check that guards a
 * request is made here, so that a difference between URL parsers cannot bypass it.
 */
#pragma once

#include "lib/base/ip-address.h"

/*
 * Returns why the URL must not be requested, as the rest of a sentence that does not quote it, or
 * NULL. The URL must also lead to the origin that url_write_origin() shows, since credentials are
 * bound to that origin.
 */
const char *target_fault(const char *url);

/* Returns true if the URL is valid, has no userinfo, and is https, or http on loopback. */
bool target_is_secure(const char *url);

bool target_is_loopback(const char *url);

/*
 * Returns true if a redirect or link from `from` to `to` may be followed: `to` is no less secure,
 * and a remote host does not point us at loopback.
 */
bool target_may_follow(const char *from, const char *to);

/* Compares the scheme, host and port. */
bool target_is_same_origin(const char *a, const char *b);

/* Resolves a URL reference against `base`. Returns NULL on failure. The caller frees the result. */
char *target_resolve(const char *base, const char *reference);

/* Unless it `may_be_own`, a public address of this very host does not count. */
bool target_is_public(const IpEndpoint *endpoint, bool may_be_own);

/*
 * These two block on the DNS. A host is private if any of its addresses is or, should we be unable
 * to resolve it, if no public host can have such a name.
 */
bool target_is_private(const char *url, bool may_be_own);
/* `proxy` is as in the variable https_proxy. */
bool target_is_proxy(const char *proxy, const IpEndpoint *endpoint);
