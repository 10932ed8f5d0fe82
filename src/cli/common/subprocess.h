/* Runs another program, and waits for it to exit. */
#pragma once

#include "lib/base/buffer.h"

/* Returns true on success. With `output`, captures standard output and discards standard error. */
bool subprocess_run(char *const *argv, Buffer *output);
/* Captures standard error too. */
bool subprocess_run_capturing(char *const *argv, Buffer *output);
/* For the relay's own programs, whose standard error is always shown. */
bool subprocess_run_own(char *const *argv, Buffer *output);
