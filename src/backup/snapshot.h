/*
 * Consistent copies of directories that servers write to: has the pool freeze the writers during
 * the read, and detects changes made anyway.
 */
#pragma once

#include "backup/parts.h"
#include "lib/base/digest.h"

/* Returns true if this archive name is such a directory, which must be saved as of one moment. */
bool snapshot_is_needed(const char *name);
/*
 * Asks the directory's pool, if it is running, to freeze every process that can write there.
 * Closing *lease thaws them. Logs its failure.
 */
bool snapshot_begin(const BackupHost *host, const char *name, int *lease);

/* Returns a digest that changes whenever the directory's content does, ignoring caches. */
Digest snapshot_fingerprint(int dir, const char *name);
