#include "lib/base/channel.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define READ_SIZE (64 * KIB)
#define PEEK_SIZE (4 * KIB)
#define UPLOAD_READS_MAX 4
#define HANGUP (EPOLLRDHUP | EPOLLHUP | EPOLLERR)

/* Shared by all channels, so that an idle connection holds no buffer. */
static char read_buffer[READ_SIZE];

static uint32_t channel_input_events(const Channel *c) {
    return c->ops->received ? EPOLLIN | EPOLLRDHUP : 0;
}

static void channel_end(Channel *c, int error) {
    queue_clear(&c->output);
    channel_close(c);
    c->ops->closed(c, error);
}

static int channel_drop_peeked(Channel *c) {
    char dropped[PEEK_SIZE];
    ssize_t size = c->peeked;

    c->peeked = 0;
    return size == 0 || recv(c->watch.fd, dropped, size, 0) == size ? 0 : -EIO;
}

/* Returns -EAGAIN if some output is left. */
static int channel_write(Channel *c) {
    if (channel_drop_peeked(c) < 0)
        return -EIO;
    c->has_read = false;
    if (c->output.failed)
        return -ENOMEM;

    while (c->output.size > 0) {
        struct iovec iov[64];
        size_t n = queue_fill_iovec(&c->output, iov, ELEMENTSOF(iov));
        ssize_t size = writev(c->watch.fd, iov, (int)n);

        if (size < 0)
            return -errno;
        queue_consume(&c->output, size);
    }
    return 0;
}

static void channel_on_flush(Task *task) {
    Channel *c = CONTAINER_OF(task, Channel, flush);
    int r = c->error < 0 ? c->error : channel_write(c);
    bool blocked = r == -EAGAIN;

    /* Asking for EPOLLOUT all the time would wake us whenever the peer reads. */
    if (r == 0 || blocked)
        r = watch_want(&c->watch, channel_input_events(c) | (blocked ? EPOLLOUT : 0));

    if (r == -EPIPE && c->ops->received && !c->paused) {
        /* The peer may have sent data before it closed, so read that first. */
        queue_clear(&c->output);
        c->error = r;
        c->watch.ready |= EPOLLERR;
        task_run_next_turn(&c->watch.task);
    } else if (r < 0)
        channel_end(c, r);
    else if (!blocked && c->ops->flushed)
        c->ops->flushed(c);
}

/* Hundreds of concurrent uploads would make each turn long, so only the oldest few are read. */
static bool upload_must_wait(const Channel *c) {
    static uint64_t turn;
    static unsigned n_reads;

    if (!c->ops->peeks || !c->has_more)
        return false;
    n_reads = turn == loop_turn_number() ? n_reads + 1 : 1;
    turn = loop_turn_number();
    return n_reads > UPLOAD_READS_MAX;
}

static ssize_t receive_with_descriptor(Channel *c, size_t wanted) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){read_buffer, wanted},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(c->watch.fd, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
    int fd;

    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof fd)) {
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
        c->ops->received_descriptor(c, fd);
        /* A read that passes a descriptor ends early, so read until EAGAIN, as after a hang-up. */
        c->watch.ready |= EPOLLRDHUP;
    }
    return size;
}

static void channel_read(Channel *c) {
    bool peeks = c->ops->peeks && !c->has_read;
    size_t wanted = peeks ? PEEK_SIZE : READ_SIZE;

    if (upload_must_wait(c)) {
        task_run_next_turn(&c->watch.task);
        return;
    }
    if (channel_drop_peeked(c) < 0) {
        channel_end(c, -EIO);
        return;
    }

    ssize_t size = peeks                         ? recv(c->watch.fd, read_buffer, wanted, MSG_PEEK)
                   : c->ops->received_descriptor ? receive_with_descriptor(c, wanted)
                                                 : read(c->watch.fd, read_buffer, wanted);
    c->has_more = size == (ssize_t)wanted;
    if (size < 0 && errno == EAGAIN && c->error == 0) {
        c->watch.ready = 0;
        return;
    }
    if (size <= 0) {
        channel_end(c, size == 0 || c->error < 0 ? c->error : -errno);
        return;
    }

    /* A short read means that the kernel's buffer is empty; more input raises a new edge. */
    if ((size_t)size == wanted || (c->watch.ready & HANGUP))
        task_run_next_turn(&c->watch.task);
    else
        c->watch.ready &= ~EPOLLIN;
    c->peeked = peeks ? (uint16_t)size : 0;
    c->has_read = true;
    c->ops->received(c, (Slice){read_buffer, size});
}

static void channel_on_ready(Task *task) {
    Channel *c = CONTAINER_OF(task, Channel, watch.task);

    if ((c->watch.wanted & EPOLLOUT) && (c->watch.ready & (EPOLLOUT | HANGUP)))
        task_run_this_turn(&c->flush);
    c->watch.ready &= ~EPOLLOUT;

    if (c->ops->received && !c->paused && c->watch.ready != 0)
        channel_read(c);
}

void channel_init(Channel *c, const ChannelOps *ops) {
    *c = (Channel){.ops = ops};
    watch_init(&c->watch, channel_on_ready);
    task_init(&c->flush, channel_on_flush);
}

int channel_open(Channel *c, int fd) {
    c->error = 0;

    int r = watch_open(&c->watch, fd, channel_input_events(c));
    if (r >= 0 && c->output.size > 0)
        channel_flush(c);
    return r;
}

void channel_flush(Channel *c) {
    if (channel_is_open(c) && (!(c->watch.wanted & EPOLLOUT) || c->output.failed))
        task_run_this_turn(&c->flush);
}

void channel_pause(Channel *c, bool paused) {
    if (c->paused && !paused && channel_is_open(c))
        task_run_next_turn(&c->watch.task);
    c->paused = paused;
}

void channel_drain(Channel *c) {
    int left = 0;

    /* Take the byte count first: a writer that is still alive could keep us reading forever. */
    if (!channel_is_open(c) || ioctl(c->watch.fd, FIONREAD, &left) < 0)
        return;
    while (left > 0 && channel_is_open(c)) {
        ssize_t size = read(c->watch.fd, read_buffer, MIN((size_t)left, READ_SIZE));

        if (size <= 0)
            return;
        left -= (int)size;
        c->ops->received(c, (Slice){read_buffer, size});
    }
}

void channel_close(Channel *c) {
    if (channel_is_open(c))
        channel_write(c);
    watch_close(&c->watch);
    task_cancel(&c->flush);
    queue_clear(&c->output);
}
