/* A digest of a JSON value that does not depend on spaces, escapes or the order of members. */
#pragma once

#include "lib/base/digest.h"

/*
 * `left_out` is a key of the outermost object to ignore, or NULL. Very large or deeply nested
 * containers are hashed byte for byte, without normalization.
 */
Digest jtext_digest(Slice value, const char *left_out);
/* The same, with `max` for what counts as very large. */
Digest jtext_digest_up_to(Slice value, size_t max);
