/*
 * npm and uv run a git package's build while they download it. So git clones it first, with the
 * credentials, and they get the local clone without any.
 */
#pragma once

#include "install/install-task.h"

/*
 * Appends the task's packages to `packages`, the main one first and with `version`. Each git URL is
 * replaced with that of a local clone.
 */
bool git_localize(InstallTask *t, const char *version, char ***packages);
bool git_is_needed(const InstallTask *t);
