/*
 * Environment variables of installers, install scripts and installed servers. Each `variable` is
 * NAME=VALUE.
 */
#pragma once

#include "lib/config/package-spec.h"

/*
 * Globs of the system's npm and uv config files that a sandbox would see. They may contain
 * credentials.
 */
extern char *const package_settings_files[];

/* Returns true if npm, uv or git read the variable, or need it to reach the network. */
bool package_variable_is_for_installer(const char *variable);

/* Returns true for an npm or uv variable that contains a credential. */
bool package_variable_is_credential(const char *variable);

/*
 * Returns true if the variable is known to contain no credential, except as userinfo in a URL. Only
 * these variables reach a package's code.
 */
bool package_variable_is_public(const char *variable);

/* Sets the variables that a program needs to run from SANDBOX_PACKAGE. */
int package_variables_put(char ***env, Ecosystem ecosystem);

/* Returns true for the like of "PUPPETEER_SKIP_DOWNLOAD=1". */
bool package_variable_skips_download(const char *variable);
