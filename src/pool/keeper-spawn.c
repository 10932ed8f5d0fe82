#include "pool/keeper-spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/spawn.h"
#include "protocol/keeper-link.h"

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

static int orders_open(const ServerConfig *config) {
    AUTO_CLOSE int fd = memfd_create("orders", MFD_CLOEXEC);
    AUTO_BUFFER Buffer text = {0};

    if (fd < 0)
        return -errno;
    keeper_orders_write(
        &text, &(KeeperOrders){config->stop_timeout, config->cwd, config->argv, config->env});
    if (text.failed || pwrite(fd, text.data, text.size, 0) != (ssize_t)text.size)
        return -ENOMEM;
    return fd_take(&fd);
}

pid_t keeper_spawn(const char *program, const ServerConfig *config, KeeperPipes *pipes) {
    CLEANUP(ends_close) Ends ends = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    AUTO_CLOSE int orders = orders_open(config);
    int r = orders < 0 ? orders : ends_open(&ends);

    if (r < 0)
        return r;

    pid_t pid = spawn(&(Spawn){
        .path = program,
        .argv = (char *[]){KEEPER_PROGRAM, config->name, NULL},
        .env = (char *[]){NULL},
        .fds = {ends.theirs[0], ends.theirs[1], ends.theirs[2], ends.theirs[3], orders},
        .n_fds = KEEPER_ORDERS_FD + 1,
    });
    if (pid > 0)
        *pipes = (KeeperPipes){fd_take(&ends.ours[0]), fd_take(&ends.ours[1]),
                               fd_take(&ends.ours[2]), fd_take(&ends.ours[3])};
    return pid;
}
