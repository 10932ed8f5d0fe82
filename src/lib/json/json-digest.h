/* A digest of a JSON value that does not depend on spaces, escapes or the order of members. */
#pragma once

#include "lib/base/digest.h"

/* `left_out` is a member of the outermost object, or NULL. What is very large counts as written. */
Digest jtext_digest(Slice value, const char *left_out);
