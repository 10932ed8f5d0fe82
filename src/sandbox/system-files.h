/* What every sandbox may read of the host. */
#pragma once

#define SANDBOX_TOOL "bwrap"

/* Programs and libraries. The list ends with NULL. */
extern char *const system_folders[];

/* Globs of the settings that those need. The rest of /etc is closed, since it may hold secrets. */
extern char *const system_settings[];
