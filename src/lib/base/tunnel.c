#include "lib/base/tunnel.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/base/buffer.h"
#include "lib/base/loop.h"

#define CHUNK_SIZE (256 * KIB)
#define CHUNKS_PER_TURN 8

/* How long a server may stall on the data that a client sent before it went away. */
#define DELIVERY_TIMEOUT (120 * SECOND)

typedef enum TunnelDirection { FLOW_OPEN, FLOW_ENDED, FLOW_FAILED } TunnelDirection;

typedef struct Tunnel Tunnel;

/* One socket, and the state of the data read from it. */
typedef struct Side {
    Watch watch;
    Tunnel *tunnel;
    TunnelDirection flow;
    Buffer backlog; /* of which `sent` bytes have been written to the other socket */
    size_t sent;
} Side;

struct Tunnel {
    Tunnels *all;
    List node;
    Side client, server;
};

int tunnels_init(Tunnels *all) {
    *all = (Tunnels){0};
    list_init(&all->all);
    if (pipe2(all->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    /* Failure is harmless: a smaller pipe is only slower. */
    fcntl(all->pipe[0], F_SETPIPE_SZ, (int)CHUNK_SIZE);
    return 0;
}

static void reset_on_close(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

void socket_abort(int *fd) {
    reset_on_close(*fd);
    fd_close(fd);
}

static void tunnel_close(Tunnel *t) {
    Side *sides[] = {&t->client, &t->server};

    for (size_t i = 0; i < ELEMENTSOF(sides); i++) {
        /* A stream that ended with EOF is still delivered, even though its sender has gone. */
        if (sides[1 - i]->flow != FLOW_ENDED)
            reset_on_close(sides[i]->watch.fd);
        watch_close(&sides[i]->watch);
        buffer_clear(&sides[i]->backlog);
    }
    list_remove(&t->node);
    t->all->count--;
    free(t);
}

/* These return -EAGAIN when there is nothing to do until the next event. */
static int send_backlog(Side *from, const Side *to) {
    Slice rest = slice_skip(buffer_slice(&from->backlog), from->sent);
    ssize_t size = write(to->watch.fd, rest.data, rest.size);

    if (size < 0)
        return -errno;
    if ((from->sent += (size_t)size) == from->backlog.size) {
        buffer_clear(&from->backlog);
        from->sent = 0;
    }
    return 0;
}

static int empty_pipe(int pipe, Buffer *backlog) {
    char bytes[32 * KIB];

    for (ssize_t size; (size = read(pipe, bytes, sizeof bytes)) > 0;)
        buffer_append(backlog, (Slice){bytes, (size_t)size});
    return backlog->failed ? -ENOMEM : 0;
}

static int pass_chunk(Side *from, const Side *to) {
    const int *pipe = from->tunnel->all->pipe;
    ssize_t size = splice(from->watch.fd, NULL, pipe[1], NULL, CHUNK_SIZE, SPLICE_F_NONBLOCK);

    if (size < 0)
        return -errno;
    if (size == 0) {
        from->flow = FLOW_ENDED;
        shutdown(to->watch.fd, SHUT_WR);
        return 0;
    }
    /* If this splice has failed, the next write will report the error. */
    return splice(pipe[0], NULL, to->watch.fd, NULL, (size_t)size, SPLICE_F_NONBLOCK) == size
               ? 0
               : empty_pipe(pipe[0], &from->backlog);
}

/* Returns true if it stopped only to yield to other connections. */
static bool pump(Side *from, const Side *to) {
    for (int i = 0; i < CHUNKS_PER_TURN; i++) {
        int r = from->flow != FLOW_OPEN  ? -EAGAIN
                : from->backlog.size > 0 ? send_backlog(from, to)
                                         : pass_chunk(from, to);

        if (r < 0 && r != -EAGAIN)
            from->flow = FLOW_FAILED;
        if (r < 0)
            return false;
    }
    return true;
}

static bool is_broken_and_drained(const Side *side) {
    return (side->watch.ready & EPOLLERR) && side->flow != FLOW_OPEN;
}

static bool tunnel_is_over(const Tunnel *t) {
    return (t->client.flow == FLOW_ENDED && t->server.flow == FLOW_ENDED) ||
           is_broken_and_drained(&t->client) || is_broken_and_drained(&t->server) ||
           t->server.flow == FLOW_FAILED ||
           (t->client.flow == FLOW_FAILED && t->server.backlog.size == 0);
}

static void on_ready(Task *task) {
    Side *side = CONTAINER_OF(task, Side, watch.task);
    Tunnel *t = side->tunnel;
    bool has_more = pump(&t->client, &t->server);

    /* A server may respond and close before it has read everything; forward that response. */
    has_more |= pump(&t->server, &t->client);

    if (has_more)
        task_run_next_turn(task);
    else if (tunnel_is_over(t))
        tunnel_close(t);
    else if (t->client.watch.ready & EPOLLERR)
        setsockopt(t->server.watch.fd, SOL_TCP, TCP_USER_TIMEOUT, &(int){DELIVERY_TIMEOUT / MSEC},
                   sizeof(int));
}

bool tunnels_make_room(Tunnels *all) {
    LIST_FOREACH(Tunnel, t, &all->all, node) {
        if (all->count < TUNNELS_MAX)
            break;
        if (t->client.watch.ready & EPOLLRDHUP)
            tunnel_close(t);
    }
    return all->count < TUNNELS_MAX;
}

static int side_open(Side *side, Tunnel *t, int fd) {
    side->tunnel = t;
    watch_init(&side->watch, on_ready);
    return watch_open(&side->watch, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

int tunnel_open(Tunnels *all, int client, int server) {
    Tunnel *t = tunnels_make_room(all) ? calloc(1, sizeof *t) : NULL;

    if (!t) {
        socket_abort(&client);
        socket_abort(&server);
        return all->count < TUNNELS_MAX ? -ENOMEM : -EMFILE;
    }
    t->all = all;
    list_init(&t->node);
    list_append(&all->all, &t->node);
    all->count++;

    int r = side_open(&t->client, t, client);
    r = side_open(&t->server, t, server) ?: r;
    if (r < 0)
        tunnel_close(t);
    return r;
}
