/* The host's files that every sandbox may read. */
#pragma once

#include <stdbool.h>

#define SANDBOX_TOOL "bwrap"

/* Programs and libraries. NULL-terminated. */
extern char *const system_dirs[];

/* Returns true if `opened` makes `path` visible. Opening "/" does not expose the host's /tmp. */
bool sandbox_shows(const char *path, char *const *opened);

/* Globs of the config files that programs need. The rest of /etc is hidden: it may hold secrets. */
extern char *const system_settings[];
