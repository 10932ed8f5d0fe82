/* What every sandbox may read of the host. */
#pragma once

#include <stdbool.h>

#define SANDBOX_TOOL "bwrap"

/* Programs and libraries. The list ends with NULL. */
extern char *const system_dirs[];

/* Whether one of those paths opens it. A sandbox's own /tmp lies over that of "/". */
bool sandbox_shows(const char *path, char *const *opened);

/* Globs of the settings that those need. The rest of /etc is closed, since it may hold secrets. */
extern char *const system_settings[];
