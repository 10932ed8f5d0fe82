#include "keeper/bwrap.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "keeper/layer.h"
#include "lib/base/path.h"
#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"
#include "lib/sandbox/mounts.h"
#include "lib/sandbox/preload.h"
#include "lib/sandbox/system-files.h"

#define KEEPER_INSIDE_PATH "/dev/" KEEPER_PROGRAM

/* The descriptors that follow the keeper's own. */
#define ARGUMENTS_FD "5"
#define PASSWD_FD "6"
#define GROUP_FD "7"

static void write_namespaces(Buffer *out, const SandboxOrders *sandbox) {
    MOUNT_ARGUMENTS(out, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--as-pid-1",
                    "--cap-drop", "ALL");
    if (sandbox->network != NETWORK_OPEN || sandbox_has_egress(sandbox))
        MOUNT_ARGUMENTS(out, "--unshare-net");
}

static void write_devices(Buffer *out, const char *keeper, const KeeperOrders *orders) {
    const SandboxOrders *sandbox = &orders->sandbox;
    AUTO_FREE char *trust = sandbox->secrets ? path_join(sandbox->scratch, SCRATCH_TRUST) : NULL;
    char size[24];

    snprintf(size, sizeof size, "%" PRIu64, orders->memory_max);
    MOUNT_ARGUMENTS(out, "--proc", "/proc", "--dev", "/dev", "--ro-bind", keeper,
                    KEEPER_INSIDE_PATH);
    /* If there is a layer, layer_enter() mounts it on this path. */
    if (sandbox->package)
        MOUNT_ARGUMENTS(out, sandbox->package_access == PACKAGE_READ_ONLY ? "--ro-bind" : "--bind",
                        sandbox->package, SANDBOX_PACKAGE);
    if (trust)
        MOUNT_ARGUMENTS(out, "--ro-bind", trust, SANDBOX_TRUST);
    if (orders->memory_max > 0)
        MOUNT_ARGUMENTS(out, "--size", size);
    MOUNT_ARGUMENTS(out, "--tmpfs", "/dev/shm", "--remount-ro", "/dev");
}

static bool write_arguments(Buffer *out, const KeeperOrders *orders) {
    const SandboxOrders *sandbox = &orders->sandbox;
    AUTO_FREE char *keeper = realpath("/proc/self/exe", NULL);
    AUTO_BUFFER Buffer seals = {0};

    if (!keeper) {
        perror("/proc/self/exe");
        return false;
    }
    write_namespaces(out, sandbox);
    MOUNT_ARGUMENTS(out, "--clearenv");
    /* A pool's dynamic user is not in /etc/passwd, and many programs look up their own user. */
    MOUNT_ARGUMENTS(out, "--file", PASSWD_FD, "/etc/passwd", "--file", GROUP_FD, "/etc/group");
    if (!mounts_write(sandbox, out, &seals))
        return false;
    if (orders->cwd)
        MOUNT_ARGUMENTS(out, "--dir", orders->cwd);
    /* Last, so that no symlink of a server's can lead bwrap through /proc. */
    write_devices(out, keeper, orders);
    buffer_append(out, buffer_slice(&seals));
    out->failed |= seals.failed;
    return true;
}

pid_t bwrap_start(const KeeperOrders *orders, int lifeline) {
    const char *user = strv_env_get(orders->env, SLICE("USER")) ?: "mcp";
    AUTO_BUFFER Buffer arguments = {0}, passwd = {0}, group = {0}, preload = {0};

    if (!orders->sandbox.tool) {
        fputs(SANDBOX_TOOL " is not found; install bubblewrap\n", stderr);
        return -ENOENT;
    }
    if (!write_arguments(&arguments, orders) || !layer_enter(&orders->sandbox))
        return -EINVAL;
    buffer_printf(&passwd, "%s:x:%u:%u::%s:/bin/sh\n", user, getuid(), getgid(),
                  strv_env_get(orders->env, SLICE("HOME")) ?: "/");
    preload_write_assignment(&preload, "/proc/self/exe");
    buffer_printf(&group, "%s:x:%u:\n", user, getgid());

    AUTO_CLOSE int arguments_fd = spawn_make_input(&arguments),
                   passwd_fd = spawn_make_input(&passwd), group_fd = spawn_make_input(&group);
    pid_t pid = arguments_fd < 0 || passwd_fd < 0 || group_fd < 0
                    ? -ENOMEM
                    : spawn(&(Spawn){
                          .path = orders->sandbox.tool,
                          .argv = (char *[]){SANDBOX_TOOL, "--args", ARGUMENTS_FD,
                                             KEEPER_INSIDE_PATH, INSIDE_OPTION, NULL},
                          .env = (char *[]){preload.data, NULL},
                          .cwd = "/",
                          .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, lifeline,
                                  KEEPER_ORDERS_FD, arguments_fd, passwd_fd, group_fd},
                          .n_fds = 8,
                      });
    layer_drop_capabilities(&orders->sandbox);
    if (pid < 0)
        fprintf(stderr, "%s: %s\n", orders->sandbox.tool, strerror(-pid));
    return pid;
}
