#include "pool/daemon/delegation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#include "lib/base/buffer.h"
#include "lib/base/log.h"
#include "lib/base/path.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define LEAF "pool"

static int write_setting(int dir, const char *file, const char *text) {
    AUTO_CLOSE int fd = openat(dir, file, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

static bool has_controllers(int dir) {
    AUTO_CLOSE int fd = openat(dir, "cgroup.controllers", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER Buffer names = {0};

    return fd >= 0 && buffer_read_fd(&names, fd, KIB) == 0 &&
           strstr(buffer_string(&names), "memory") && strstr(buffer_string(&names), "pids");
}

char *delegation_take(void) {
    AUTO_FREE char *own = NULL, *path = NULL;

    if (sd_pid_get_cgroup(0, &own) < 0 || !(path = path_join(CGROUP_ROOT, own + (*own == '/'))))
        return NULL;

    AUTO_CLOSE int dir = open(path, O_PATH | O_CLOEXEC);
    if (dir < 0 || !has_controllers(dir))
        return NULL;

    int r = mkdirat(dir, LEAF, 0755) < 0 && errno != EEXIST
                ? -errno
                : write_setting(dir, LEAF "/cgroup.procs", "0")
                      ?: write_setting(dir, "cgroup.subtree_control", "+memory +pids");
    if (r == 0)
        return TAKE_PTR(path);
    log_warning("%s cannot be divided, so keepers watch for memoryMax instead: %s", path,
                strerror(-r));
    return NULL;
}
