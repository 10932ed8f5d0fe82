/* The environment of installers, of install scripts and of installed servers. Each is NAME=VALUE.
 */
#pragma once

#include "lib/config/package-spec.h"

/* Globs of the system's settings for npm and uv that a sandbox would show. They may hold logins. */
extern char *const package_settings_files[];

/* Whether npm, uv or git would go by it, or by it find their way out of this host. */
bool package_variable_is_for_installer(const char *variable);

/* Whether it is an installer's, and holds a credential. */
bool package_variable_is_credential(const char *variable);

/* Whether it is known to hold none, but for a login in a URL. Only these reach a package's code. */
bool package_variable_is_public(const char *variable);

/* What a program needs to run from SANDBOX_PACKAGE. */
int package_variables_put(char ***env, Ecosystem ecosystem);
