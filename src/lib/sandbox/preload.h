/* bubblewrap needs openat2(), which systemd refuses. keeper/preload/openat2.c stands in for it. */
#pragma once

#include "lib/base/buffer.h"

/* Writes "LD_PRELOAD=..." if openat2() is refused here. `keeper` is the path of that program. */
void preload_write_assignment(Buffer *out, const char *keeper);
