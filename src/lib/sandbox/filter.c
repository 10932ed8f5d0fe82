#include "lib/sandbox/filter.h"

#include <errno.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/base/macro.h"

static const char *const refused_calls[] = {
    /* The calls that systemd/sandbox.conf additionally allows in a pool's unit. */

    "chroot",
    "fsconfig",
    "fsmount",
    "fsopen",
    "fspick",
    "mount",
    "mount_setattr",
    "move_mount",
    "open_tree",
    "pivot_root",
    "setns",
    "umount",
    "umount2",
    /* No namespace isolates these. */
    "add_key",
    "bpf",
    "keyctl",
    "open_by_handle_at",
    "perf_event_open",
    "request_key",
    "syslog",
    "userfaultfd",
};

/* seccomp cannot inspect their arguments. On ENOSYS, libraries fall back to older calls. */
static const char *const missing_calls[] = {"clone3", "io_uring_setup"};

static const unsigned long namespaces[] = {CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET,
                                           CLONE_NEWNS,     CLONE_NEWPID, CLONE_NEWUSER,
                                           CLONE_NEWUTS};

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

static int refuse_calls(scmp_filter_ctx filter, const char *const *names, size_t count, int error) {
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), seccomp_syscall_resolve_name(names[i]),
                             0);
    return r;
}

static int refuse_namespaces(scmp_filter_ctx filter) {
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTSOF(namespaces); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]))
                ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                    SCMP_CMP(CLONE_FLAGS_ARGUMENT, SCMP_CMP_MASKED_EQ,
                                             namespaces[i], namespaces[i]));
    return r;
}

int filter_apply(bool is_in_sandbox) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    if (!filter)
        return -ENOMEM;

    /* The address families above AF_NETLINK include vsock, which no network namespace confines. */
    int r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1)
                ?: refuse_calls(filter, refused_calls, ELEMENTSOF(refused_calls), EPERM);
    if (r == 0)
        r = refuse_calls(filter, missing_calls, ELEMENTSOF(missing_calls), ENOSYS)
                ?: refuse_namespaces(filter);
    if (r == 0)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                             SCMP_A0(SCMP_CMP_GT, AF_NETLINK));

    /* A sandbox has no capabilities to set, and Chromium exits if it cannot drop them. */
    if (r == 0 && !is_in_sandbox)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(capset), 0);
    r = r ?: seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int filter_allow_only_transfers(void) {
    static const char *const calls[] = {
        /* Not sendto() or sendmsg(), which could reconnect a socket through TCP Fast Open. */
        "close",
        "getsockopt",
        "lseek",
        "_llseek",
        "read",
        "recv",
        "recvfrom",
        "recvmsg",
        "setsockopt",
        "shutdown",
        "splice",
        "write",
        "writev",
        /* The event loop. */
        "clock_gettime",
        "clock_gettime64",
        "epoll_ctl",
        "epoll_pwait",
        "epoll_pwait2",
        "epoll_wait",
        "gettimeofday",
        "restart_syscall",
        "time",
        "timerfd_settime",
        "timerfd_settime64",
        /* The C library and OpenSSL. */
        "brk",
        "exit",
        "exit_group",
        "futex",
        "futex_time64",
        "getpid",
        "getrandom",
        "gettid",
        "madvise",
        "mmap",
        "mmap2",
        "mremap",
        "munmap",
        "rt_sigprocmask",
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));

    if (!filter)
        return -ENOMEM;

    int r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    for (size_t i = 0; r == 0 && i < ELEMENTSOF(calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(calls[i]), 0);
    r = r ?: seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int filter_close_abstract_sockets(void) {
    enum { FIRST_ABI_WITH_SCOPES = 6, SCOPE_ABSTRACT_SOCKETS = 1 };
    /* Debian 12's headers have only the first field. */
    const struct { uint64_t files, ports, scopes; } rules = {.scopes = SCOPE_ABSTRACT_SOCKETS};

    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
        FIRST_ABI_WITH_SCOPES)
        return 0;

    AUTO_CLOSE int fd = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    return fd < 0 || syscall(SYS_landlock_restrict_self, fd, 0) < 0 ? -errno : 0;
}
