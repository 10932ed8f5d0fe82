/*
 * Where a request for a URL goes, by libcurl's own parser. Every check that guards a request is
 * made here, so no other reading of a URL can differ from the one that counts.
 */
#pragma once

#include <stdbool.h>

/*
 * Why it must not be requested, as the end of a sentence that does not repeat it; or NULL. It must
 * also lead to the origin that url_write_origin() shows, since keys are given for that one.
 */
const char *target_fault(const char *url);

/* One with no fault and no userinfo that is https, or http on loopback. */
bool target_is_secure(const char *url);

bool target_is_loopback(const char *url);

/* Whether `to` may be opened on the word of `from`: it is no less secure, and no host on the
 * network names a port of this one. */
bool target_may_follow(const char *from, const char *to);

/* The same scheme, host and port. */
bool target_is_same_origin(const char *a, const char *b);

/* A reference as seen from `base`, or NULL. The caller frees it. */
char *target_resolve(const char *base, const char *reference);
