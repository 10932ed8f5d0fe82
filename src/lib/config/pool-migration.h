/* Rewrites a pool file of an earlier release, so that its servers go on as they were. */
#pragma once

#include "lib/base/buffer.h"

/* Whether the pool files of that release need it. */
bool pool_migration_is_due(const char *version);

/*
 * Writes the new text to `out`, with the old one's comments, and to `changes` a line for each
 * change. With no change, or for a file that is no JSON, it writes nothing.
 */
int pool_migration_rewrite(Slice bytes, bool has_auth, Buffer *out, Buffer *changes);
