/* Pool file migration, for 'post-upgrade' and 'restore'. */
#pragma once

#include <stdbool.h>

/*
 * Migrates the pool files of a configuration from release `version`, keeps a copy of each, and logs
 * the changes. Logs its failure.
 */
bool upgrade_pool_files(const char *config, const char *version);
