#include "lib/base/descriptors.h"

#include <sys/socket.h>

typedef union Attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
} Attachment;

ssize_t descriptors_send(int socket, Slice bytes, const int *fds, size_t n_fds) {
    Attachment attachment = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)bytes.data, bytes.size},
                             .msg_iovlen = 1};

    if (n_fds > 0) {
        attachment.header = (struct cmsghdr){CMSG_LEN(n_fds * sizeof *fds), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&attachment.header), fds, n_fds * sizeof *fds);
        message.msg_control = &attachment;
        message.msg_controllen = CMSG_SPACE(n_fds * sizeof *fds);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t descriptors_receive(int socket, void *bytes, size_t size, int flags, int *fds,
                            size_t n_fds) {
    Attachment attachment = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = CMSG_LEN(n_fds * sizeof *fds)};
    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);

    if (received >= 0 && attachment.header.cmsg_len > CMSG_LEN(0))
        memcpy(fds, CMSG_DATA(&attachment.header), attachment.header.cmsg_len - CMSG_LEN(0));
    return received;
}
