#include "keeper/lifeline.h"

#include <fcntl.h>
#include <sys/socket.h>

typedef union Attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Attachment;

void lifeline_report(KeeperEvent event, int value) {
    KeeperReport r = {event, value};

    /* A pool that no longer listens has asked us to stop, which the loop will see. */
    (void)send(KEEPER_LIFELINE_FD, &r, sizeof r, MSG_NOSIGNAL);
}

void lifeline_report_inside(int listener) {
    Attachment attachment = {.space = {0}};
    struct iovec content = {&(KeeperReport){.event = KEEPER_INSIDE}, sizeof(KeeperReport)};

    attachment.header.cmsg_len = CMSG_LEN(sizeof listener);
    attachment.header.cmsg_level = SOL_SOCKET;
    attachment.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&attachment.header), &listener, sizeof listener);
    (void)sendmsg(KEEPER_LIFELINE_FD,
                  &(struct msghdr){.msg_iov = &content,
                                   .msg_iovlen = 1,
                                   .msg_control = &attachment,
                                   .msg_controllen = listener < 0 ? 0 : sizeof attachment},
                  MSG_NOSIGNAL);
}

bool lifeline_receive(int fd, KeeperReport *report, int *listener) {
    Attachment attachment;
    struct msghdr message = {.msg_iov = &(struct iovec){report, sizeof *report},
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = sizeof attachment};

    if (recvmsg(fd, &message, MSG_CMSG_CLOEXEC) != sizeof *report)
        return false;
    if (message.msg_controllen >= CMSG_LEN(sizeof *listener))
        memcpy(listener, CMSG_DATA(&attachment.header), sizeof *listener);
    return true;
}

/* Both keepers have the same open file, and the kernel gives its owner in the asker's own terms. */
void lifeline_name_server(pid_t pid) {
    fcntl(KEEPER_ORDERS_FD, F_SETOWN, pid);
}

pid_t lifeline_find_server(void) {
    pid_t pid = fcntl(KEEPER_ORDERS_FD, F_GETOWN);

    return MAX(pid, 0);
}
