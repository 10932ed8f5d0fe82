/*
 * Prepares a user's layers for a mount. None of them may be mounted meanwhile.
 *
 * The layers are merged into one. Files that would hide the package's code, or be run in its place,
 * are moved to LAYER_SET_ASIDE, so each start runs the installed version. Any other file is the
 * user's, even if the package has one of that name. Deleted files of the package come back.
 */
#pragma once

#include <stdbool.h>

/* `upper` is LAYER_FILES of the first layer. Reports what it sets aside on standard error. */
bool layer_merge(int package, int upper, char *const *layers);
