/* Runs another program to its end. */
#pragma once

#include "lib/base/buffer.h"

/* Says whether it succeeded. With `output`, that gets its output, and its errors are dropped. */
bool subprocess_run(char *const *argv, Buffer *output);
/* For one of the relay's own, whose errors are always shown. */
bool subprocess_run_own(char *const *argv, Buffer *output);
