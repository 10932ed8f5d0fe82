/* The token file, as the commands change it. */
#pragma once

#include "cli/common/arguments.h"

/* For a user who is removed, in the relay that the arguments name. It is no failure if there is
 * none. */
bool token_revoke_all_of(const Arguments *arguments, const char *user);
