/* Rewrites a pool file from an earlier release, so that its servers behave as before. */
#pragma once

#include "lib/base/buffer.h"

/* Returns true if pool files from that release need migrating. */
bool pool_migration_is_due(const char *version);

/*
 * Writes the new text to `out`, keeping the comments, and a line for each change to `changes`.
 * Writes nothing if there is no change or the file is not JSON.
 */
int pool_migration_rewrite(Slice bytes, bool has_auth, Buffer *out, Buffer *changes);
