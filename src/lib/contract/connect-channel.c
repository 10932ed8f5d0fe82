#include "lib/contract/connect.h"

#include <errno.h>
#include <sys/socket.h>

#define HEAD_SIZE (offsetof(ConnectMessage, wants_oauth) + 1)

int connect_message_send(int fd, const ConnectMessage *m) {
    struct iovec parts[] = {{(void *)m, HEAD_SIZE}, {(void *)m->text.data, m->text.size}};

    if (m->text.size > CONNECT_TEXT_MAX)
        return -EMSGSIZE;
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                   MSG_DONTWAIT | MSG_NOSIGNAL) < 0
               ? -errno
               : 0;
}

int connect_message_receive(int fd, ConnectMessage *m, char storage[static CONNECT_TEXT_MAX]) {
    struct iovec parts[] = {{m, HEAD_SIZE}, {storage, CONNECT_TEXT_MAX}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t size;

    /* A peer that closed with packets unread causes one ECONNRESET, ahead of its own packets. */
    while ((size = recvmsg(fd, &packet, MSG_DONTWAIT)) < 0 && errno == ECONNRESET)
        continue;
    if (size < 0)
        return errno == EAGAIN ? 0 : -errno;
    if ((size_t)size < HEAD_SIZE)
        return -EPIPE;
    m->text = (Slice){storage, (size_t)size - HEAD_SIZE};
    return 1;
}
