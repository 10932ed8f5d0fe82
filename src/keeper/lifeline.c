#include "keeper/lifeline.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/descriptors.h"

void lifeline_report(KeeperEvent event, int value) {
    KeeperReport r = {event, value};

    /* A pool that no longer listens has asked us to stop, which the loop will see. */
    (void)send(KEEPER_LIFELINE_FD, &r, sizeof r, MSG_NOSIGNAL);
}

void lifeline_report_inside(int listener) {
    KeeperReport r = {.event = KEEPER_INSIDE};

    descriptors_send(KEEPER_LIFELINE_FD, (Slice){(char *)&r, sizeof r}, &listener, listener >= 0);
}

bool lifeline_receive(int fd, KeeperReport *report, int *listener) {
    return descriptors_receive(fd, report, sizeof *report, 0, listener, 1) == sizeof *report;
}

/* Both keepers have the same open file, and the kernel gives its owner in the asker's own terms. */
void lifeline_name_server(pid_t pid) {
    fcntl(KEEPER_ORDERS_FD, F_SETOWN, pid);
}

pid_t lifeline_find_server(void) {
    pid_t pid = fcntl(KEEPER_ORDERS_FD, F_GETOWN);

    return MAX(pid, 0);
}
