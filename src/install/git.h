/*
 * npm and uv build a package from git while they download it. So git fetches it first, with the
 * credentials, and they get that copy, without.
 */
#pragma once

#include "install/install-task.h"

/* Appends the task's packages, the main one first, with `version` for that and copies for URLs. */
bool git_localize(InstallTask *t, const char *version, char ***packages);
bool git_is_needed(const InstallTask *t);
