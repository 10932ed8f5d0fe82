/* Has a folder that servers write to held still while it is read, and sees whether it has been. */
#pragma once

#include "backup/parts.h"
#include "lib/base/digest.h"

/* Whether that name in an archive is of such a folder: all within it must be of one moment. */
bool snapshot_is_needed(const char *name);
/*
 * Asks the folder's pool, if that runs, to stop all that can write there. Closing *lease ends that.
 * Logs its failure.
 */
bool snapshot_begin(const BackupHost *host, const char *name, int *lease);

/* Changes with any change to what is in the folder, but for caches. */
Digest snapshot_fingerprint(int dir, const char *name);
