#pragma once

#include <stdbool.h>

/*
 * Migrates the pool files of a configuration that was that release's, keeps a copy of each, and
 * says what it has changed. Logs its failure.
 */
bool upgrade_pool_files(const char *config, const char *version);
