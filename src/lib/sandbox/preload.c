#include "lib/sandbox/preload.h"

#include <errno.h>
#include <sys/syscall.h>

void preload_write_assignment(Buffer *out, const char *keeper) {
    AUTO_FREE char *real = syscall(SYS_openat2, -1, NULL, NULL, 0) < 0 && errno == ENOSYS
                               ? realpath(keeper, NULL)
                               : NULL;

    if (real)
        buffer_printf(out, "LD_PRELOAD=%.*smcp-relay-openat2.so", (int)(basename(real) - real),
                      real);
}
