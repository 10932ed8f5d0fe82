#include "keeper/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "keeper/layer-merge.h"
#include "lib/base/descriptors.h"
#include "lib/base/path.h"

#define SCRATCH_LAYER "layer"

static bool fail(const char *what) {
    fprintf(stderr, "%s: %s\n", what, strerror(errno));
    return false;
}

static bool write_setting(const char *path, const char *text) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return (fd >= 0 && write(fd, text, strlen(text)) >= 0) || fail(path);
}

/* Maps our uid and gid to themselves. The map files belong to root while we are not dumpable. */
static bool make_namespaces(void) {
    char user[32], group[32];

    snprintf(user, sizeof user, "%u %u 1", getuid(), getuid());
    snprintf(group, sizeof group, "%u %u 1", getgid(), getgid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return fail("a user namespace");
    prctl(PR_SET_DUMPABLE, 1);

    bool ok = write_setting("/proc/self/setgroups", "deny") &&
              write_setting("/proc/self/uid_map", user) &&
              write_setting("/proc/self/gid_map", group);
    prctl(PR_SET_DUMPABLE, 0);
    return ok;
}

static int open_made(const char *layer, const char *name) {
    AUTO_FREE char *path = path_join(layer, name);
    int r = path ? path_make_dirs(path) : -ENOMEM;

    errno = -r;
    return r < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Paths are passed as descriptors, since they may hold the options' commas and colons. */
static bool mount_layer(const char *package, char *const *layers, bool lasts) {
    AUTO_CLOSE int lower = open(package, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char options[200];

    if (lower < 0)
        return fail(package);

    AUTO_CLOSE int upper = open_made(layers[0], LAYER_FILES),
                   work = upper < 0 ? -1 : open_made(layers[0], LAYER_WORK);
    if (work < 0)
        return fail(layers[0]);
    if (lasts && !layer_merge(lower, upper, layers))
        return false;
    snprintf(options, sizeof options,
             "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,"
             "userxattr,index=off%s",
             lower, upper, work, lasts ? "" : ",volatile");
    if (mount("overlay", package, "overlay", MS_NOSUID | MS_NODEV, options) == 0)
        return true;
    fprintf(stderr,
            "%s cannot be mounted as an overlay: %s. That needs Linux 5.11, and a local file "
            "system that is no overlay itself; \"install\": false does without\n",
            layers[0], strerror(errno));
    return false;
}

static bool share_namespaces(int socket) {
    AUTO_CLOSE int user = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC),
                   mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);

    return (user >= 0 && mounts >= 0 &&
            descriptors_send(socket, SLICE("N"), (int[]){user, mounts}, 2) > 0) ||
           fail("its layer's namespaces");
}

static bool join_namespaces(int socket) {
    int fds[2] = {-1, -1};

    descriptors_receive(socket, &(char){0}, 1, MSG_PEEK, fds, 2);

    AUTO_CLOSE int user = fds[0], mounts = fds[1];
    if (user < 0) {
        fputs("another process of this user's has failed to mount their layer\n", stderr);
        return false;
    }
    return (setns(user, CLONE_NEWUSER) == 0 && setns(mounts, CLONE_NEWNS) == 0 &&
            prctl(PR_SET_DUMPABLE, 0) == 0) ||
           fail("its layer's namespaces");
}

bool layer_enter(const SandboxOrders *o) {
    AUTO_CLOSE int socket = o->package_access >= PACKAGE_MOUNTS_LAYER ? KEEPER_SOCKET_FD : -1;
    AUTO_FREE char *scratch = NULL;

    switch (o->package_access) {
    case PACKAGE_SCRATCH_LAYER:
        return (scratch = path_join(o->scratch, SCRATCH_LAYER)) && make_namespaces() &&
               mount_layer(o->package, (char *[]){scratch, NULL}, false);
    case PACKAGE_MOUNTS_LAYER:
        return make_namespaces() && mount_layer(o->package, o->layers, true) &&
               share_namespaces(socket);
    case PACKAGE_JOINS_LAYER:
        return join_namespaces(socket);
    default:
        return true;
    }
}

void layer_drop_capabilities(const SandboxOrders *o) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (o->package_access >= PACKAGE_SCRATCH_LAYER)
        syscall(SYS_capset, &header, none);
}
