#include "lib/base/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "lib/base/log.h"
#include "lib/base/slice.h"

#define ACCEPTS_PER_TURN 64
#define RETRY_DELAY (100 * MSEC)

typedef struct ListenSocket {
    Watch watch;
    Listener *listener;
    SocketRole role;
} ListenSocket;

struct Listener {
    ListenerAccept accepted;
    void *userdata;
    Alarm retry;
    int n_sockets;
    ListenSocket sockets[];
};

static void listener_on_ready(Task *task) {
    ListenSocket *s = CONTAINER_OF(task, ListenSocket, watch.task);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(s->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            s->listener->accepted(fd, s->role, s->listener->userdata);
        else if (errno == EAGAIN)
            return;
        else if (errno != ECONNABORTED && errno != EINTR) {
            const char *cause = strerror(errno);

            log_limited("cannot accept a connection: %s (see LimitNOFILE= or ulimit -n)", cause);
            alarm_set(&s->listener->retry, RETRY_DELAY);
            return;
        }
    }
    task_run_next_turn(task);
}

static void listener_on_retry(Alarm *alarm) {
    Listener *l = CONTAINER_OF(alarm, Listener, retry);

    for (int i = 0; i < l->n_sockets; i++)
        task_run_next_turn(&l->sockets[i].watch.task);
}

static SocketRole role_of(int fd) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1;

    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 || address.sun_family != AF_UNIX)
        return SOCKET_SERVICE;

    Slice dir = slice_of(basename(dirname(address.sun_path)));
    return slice_is(dir, CONTROL_DIR)   ? SOCKET_CONTROL
           : slice_is(dir, OBSERVE_DIR) ? SOCKET_OBSERVE
           : slice_is(dir, PORTAL_DIR)  ? SOCKET_PORTAL
                                        : SOCKET_SERVICE;
}

static int listener_add(Listener *l, int fd) {
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0)
        return -ENOTSOCK;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return -errno;

    ListenSocket *s = &l->sockets[l->n_sockets++];
    s->listener = l;
    s->role = role_of(fd);
    watch_init(&s->watch, listener_on_ready);
    return watch_open(&s->watch, fd, EPOLLIN);
}

static int listener_make(int first, int n, ListenerAccept accepted, void *userdata,
                         Listener **listener) {
    CLEANUP(listener_free) Listener *l = calloc(1, sizeof *l + n * sizeof l->sockets[0]);
    int r = l ? alarm_init(&l->retry, listener_on_retry) : -ENOMEM;

    for (int i = 0; i < n && r >= 0; i++)
        r = listener_add(l, first + i);
    if (r < 0)
        return log_errno(r, "cannot listen on the sockets that were passed");

    l->accepted = accepted;
    l->userdata = userdata;
    *listener = TAKE_PTR(l);
    return 0;
}

int listener_new(ListenerAccept accepted, void *userdata, Listener **listener) {
    int n = sd_listen_fds(true);

    if (n <= 0) {
        log_error("no socket was passed: start this program from a systemd socket unit, with "
                  "systemd-socket-activate, or through 'mcp-relay run'");
        return -ENOTSOCK;
    }
    return listener_make(SD_LISTEN_FDS_START, n, accepted, userdata, listener);
}

int listener_new_on(int fd, ListenerAccept accepted, void *userdata, Listener **listener) {
    return listener_make(fd, 1, accepted, userdata, listener);
}

int listener_list_sockets(const Listener *l, int *fds, int max) {
    int n = MIN(l->n_sockets, max);

    for (int i = 0; i < n; i++)
        fds[i] = l->sockets[i].watch.fd;
    return n;
}

void listener_free(Listener **listener) {
    Listener *l = TAKE_PTR(*listener);

    if (!l)
        return;
    for (int i = 0; i < l->n_sockets; i++)
        watch_close(&l->sockets[i].watch);
    alarm_clear(&l->retry);
    free(l);
}

static int socket_for_path(const char *path, int type, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return -ENAMETOOLONG;
    slice_copy_to(address->sun_path, slice_of(path));

    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

int socket_connect_unix(const char *path) {
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket_for_path(path, SOCK_STREAM, &address);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    return fd_take(&fd);
}

int socket_bind_unix(const char *path, int type) {
    struct sockaddr_un address;
    AUTO_CLOSE int fd = socket_for_path(path, type, &address);

    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
                    (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0)))
        return -errno;
    return fd_take(&fd);
}
