/*
 * Makes a user's layers ready for a mount, while none of them has one.
 *
 * They become one. What would hide the package's code, or be run in its place, is moved to
 * LAYER_SET_ASIDE, so each start runs the version that is installed. Any other file is the user's,
 * also if the package has one of that name. What was deleted of the package comes back.
 */
#pragma once

#include <stdbool.h>

/* `upper` is LAYER_FILES of the first layer. It says on standard error what it has set aside. */
bool layer_merge(int package, int upper, char *const *layers);
