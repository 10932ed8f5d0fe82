/*
 * mcp-relay-openat2.so: emulates the one use of openat2() that bubblewrap needs, where that call is
 * refused. systemd refuses it to every unit with DynamicUser=, and Debian builds bubblewrap 0.12
 * without a fallback.
 *
 * RESOLVE_IN_ROOT means "as if that directory were the root", and bubblewrap may really chroot()
 * while it builds a sandbox. The kernel still resolves the whole path, so there is no symlink race.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_in_root(int dir, const char *path, const struct open_how *how) {
    int root = open("/", O_PATH | O_CLOEXEC), here = open(".", O_PATH | O_CLOEXEC);

    if (root < 0 || here < 0 || fchdir(dir) < 0 || chroot(".") < 0)
        abort();

    int fd = open(path, (int)how->flags, (mode_t)how->mode), error = errno;
    if (fchdir(root) < 0 || chroot(".") < 0 || fchdir(here) < 0)
        abort();
    close(root);
    close(here);
    errno = error;
    return fd;
}

/* The linker exports this as "syscall". */
long preloaded_syscall(long number, ...);

long preloaded_syscall(long number, ...) {
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    void *values[6];
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        values[i] = va_arg(arguments, void *);
    va_end(arguments);

    const struct open_how *how = values[2];
    if (number == SYS_openat2 && (how->resolve & RESOLVE_IN_ROOT))
        return open_in_root((int)(long)values[0], values[1], how);
    return real(number, values[0], values[1], values[2], values[3], values[4], values[5]);
}
