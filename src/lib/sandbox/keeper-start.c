#include "lib/sandbox/keeper-start.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/spawn.h"
#include "lib/contract/keeper.h"

/* Both ends of what become the keeper's descriptors 0 to 3. */
typedef struct Ends {
    int ours[KEEPER_ORDERS_FD], theirs[KEEPER_ORDERS_FD];
} Ends;

static void ends_close(Ends *ends) {
    for (int i = 0; i < KEEPER_ORDERS_FD; i++) {
        fd_close(&ends->ours[i]);
        fd_close(&ends->theirs[i]);
    }
}

static int ends_open(Ends *ends) {
    for (int i = 0; i < KEEPER_ORDERS_FD; i++) {
        int pair[2];

        if ((i == KEEPER_LIFELINE_FD ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                                     : pipe2(pair, O_CLOEXEC)) < 0)
            return -errno;
        ends->ours[i] = pair[i == STDIN_FILENO];
        ends->theirs[i] = pair[i != STDIN_FILENO];
        if (fcntl(ends->ours[i], F_SETFL, O_NONBLOCK) < 0)
            return -errno;
    }
    return 0;
}

static pid_t spawn_with(const KeeperStart *s, const int fds[static KEEPER_ORDERS_FD]) {
    AUTO_CLOSE int orders = spawn_make_input(s->orders);

    if (orders < 0)
        return orders;
    return spawn(&(Spawn){
        .path = s->program,
        .argv = (char *[]){KEEPER_PROGRAM, (char *)s->name, NULL},
        .env = (char *[]){NULL},
        .fds = {fds[0], fds[1], fds[2], fds[3], orders, s->socket},
        .n_fds = (s->socket >= 0 ? KEEPER_SOCKET_FD : KEEPER_ORDERS_FD) + 1,
    });
}

pid_t keeper_start(const KeeperStart *s, KeeperPipes *pipes) {
    CLEANUP(ends_close) Ends ends = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};

    if (!pipes)
        return spawn_with(s, (int[]){-1, -1, STDERR_FILENO, -1});

    pid_t pid = ends_open(&ends) ?: spawn_with(s, ends.theirs);
    if (pid > 0)
        *pipes = (KeeperPipes){fd_take(&ends.ours[0]), fd_take(&ends.ours[1]),
                               fd_take(&ends.ours[2]), fd_take(&ends.ours[3])};
    return pid;
}
