#include "keeper/lifeline.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/descriptors.h"

void lifeline_report(KeeperEvent event, int value) {
    KeeperReport r = {event, value};

    /* Ignore errors: a pool that no longer listens wants us to stop, which the loop will see. */
    (void)send(KEEPER_LIFELINE_FD, &r, sizeof r, MSG_NOSIGNAL);
}

bool lifeline_await_begin(Cgroup *cgroup) {
    AUTO_CLOSE int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    KeeperReport r = {.event = KEEPER_INSIDE};
    int fds[] = {-1, -1};
    bool ok =
        descriptors_send(KEEPER_LIFELINE_FD, (Slice){(char *)&r, sizeof r}, &network, 1) > 0 &&
        descriptors_receive(KEEPER_LIFELINE_FD, &(char){0}, 1, 0, fds, ELEMENTSOF(fds)) == 1;

    *cgroup = (Cgroup){fds[0], fds[1]};
    return ok;
}

bool lifeline_receive(int fd, KeeperReport *report, int *network) {
    return descriptors_receive(fd, report, sizeof *report, 0, network, 1) == sizeof *report;
}

bool lifeline_begin(int fd, const Cgroup *cgroup) {
    return descriptors_send(fd, (Slice){&(char){KEEPER_BEGIN}, 1},
                            (int[]){cgroup->procs, cgroup->events}, cgroup->procs < 0 ? 0 : 2) > 0;
}

/* Both keepers share the open file, and F_GETOWN translates the pid to the caller's namespace. */
void lifeline_set_server_pid(pid_t pid) {
    fcntl(KEEPER_ORDERS_FD, F_SETOWN, pid);
}

pid_t lifeline_get_server_pid(void) {
    pid_t pid = fcntl(KEEPER_ORDERS_FD, F_GETOWN);

    return MAX(pid, 0);
}
