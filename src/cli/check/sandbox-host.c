#include "cli/check/sandbox-host.h"

#include <stdio.h>

#include "cli/common/subprocess.h"
#include "cli/common/unit-drop-in.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "lib/sandbox/preload.h"
#include "lib/sandbox/system-files.h"

#define APPARMOR_RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
#define APPARMOR_PROFILE "/etc/apparmor.d/mcp-relay-keeper"

#define NO_SANDBOX "no sandboxed server can start: "

#define NAMESPACES \
    "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--as-pid-1", \
        "--ro-bind", "/", "/"

/* Root may create namespaces where a pool's user may not, so the service is tried as nobody. */
static bool succeeds(const RelayConfig *relay, char *const *command, Buffer *output) {
    char *as_nobody[] = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", NULL};
    AUTO_STRV char **argv = NULL;
    AUTO_BUFFER Buffer preload = {0};
    AUTO_FREE char *keeper = NULL;

    if (path_find_program(KEEPER_PROGRAM, &keeper) == 0)
        preload_write_assignment(&preload, keeper);
    return (!relay->installed || strv_extend(&argv, as_nobody) == 0) &&
           (preload.size == 0 || strv_extend(&argv, (char *[]){"env", preload.data, NULL}) == 0) &&
           strv_extend(&argv, command) == 0 && subprocess_run_capturing(argv, output);
}

/* On Ubuntu a user namespace gets no capabilities, unless an AppArmor profile allows them. */
static bool apparmor_restricts(void) {
    AUTO_BUFFER Buffer setting = {0};

    return document_read_file(APPARMOR_RESTRICTION, KIB, &setting) == 0 &&
           *buffer_string(&setting) == '1';
}

/*
 * The keeper's children inherit its profile, but ours do not. So once the profile exists, only a
 * probe can tell whether it works.
 */
static void print_apparmor_profile(void) {
    AUTO_FREE char *keeper = NULL;

    if (path_find_program(KEEPER_PROGRAM, &keeper) < 0)
        return;
    log_error("AppArmor restricts user namespaces. To allow them for sandboxes on this host, run "
              "this as root:");
    fprintf(stderr,
            "cat >" APPARMOR_PROFILE " <<'END'\n"
            "abi <abi/4.0>,\n"
            "include <tunables/global>\n"
            "profile mcp-relay-keeper \"%s\" flags=(unconfined) {\n"
            "  userns,\n"
            "}\n"
            "END\n"
            "apparmor_parser --replace " APPARMOR_PROFILE "\n",
            keeper);
}

/* Tries less and less of a sandbox, to find the first thing that is refused. */
static void report_need(const RelayConfig *relay, char *tool, Slice said) {
    AUTO_BUFFER Buffer ignored = {0};
    const char *need;

    if (succeeds(relay, (char *[]){tool, NAMESPACES, "/bin/true", NULL}, &ignored))
        need = "a /proc that nothing covers. In a container, give Podman --security-opt "
               "'unmask=/proc/*', "
               "Docker --security-opt systempaths=unconfined, or Kubernetes procMount: Unmasked "
               "with hostUsers: false";
    else if (succeeds(relay, (char *[]){"unshare", "--user", "/bin/true", NULL}, &ignored))
        need = "to make mount, PID, IPC and network namespaces within its user namespace, and to "
               "call mount and pivot_root there. "
               "In a container, the seccomp profile and AppArmor or SELinux must allow that";
    else
        need = "user namespaces. On a host, see the sysctls user.max_user_namespaces and "
               "kernel.unprivileged_userns_clone. "
               "In a container, the seccomp profile must allow clone, unshare and setns for them, "
               "as Podman's does and Docker's does not";
    log_error(NO_SANDBOX "a sandbox needs %s (%.*s)", need, SLICE_ARGS(said));
}

bool sandbox_host_check(const RelayConfig *relay) {
    AUTO_BUFFER Buffer said = {0};
    AUTO_FREE char *tool = NULL;
    bool is_needed = false;

    for (size_t i = 0; i < relay->n_pools; i++)
        is_needed |= pool_has_sandboxes(&relay->pools[i]);
    if (!is_needed)
        return true;

    if (path_find_command(SANDBOX_TOOL, relay->installed ? NULL : getenv("PATH"), NULL, &tool) < 0)
        log_error(NO_SANDBOX SANDBOX_TOOL " is not found; install bubblewrap");
    else if (succeeds(relay, (char *[]){tool, NAMESPACES, "--proc", "/proc", "/bin/true", NULL},
                      &said) ||
             (apparmor_restricts() && access(APPARMOR_PROFILE, F_OK) == 0))
        return true;
    else {
        report_need(relay, tool, slice_trim(buffer_slice(&said)));
        if (apparmor_restricts())
            print_apparmor_profile();
    }
    return false;
}
