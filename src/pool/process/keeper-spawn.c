#include "pool/process/keeper-spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/path.h"
#include "base/spawn.h"
#include "base/strv.h"
#include "protocol/link/connect-link.h"
#include "protocol/link/keeper-link.h"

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

/* mcp-relay-connect lies beside the keeper, and needs to know things that are not in the entry. */
static int prepare_connect(const char *keeper, const Pool *pool, char **argv, char ***env) {
    AUTO_FREE char *folder = path_folder_of(keeper);
    char size[64], via[64], *path = folder ? path_join(folder, CONNECT_PROGRAM) : NULL;

    if (!path)
        return -ENOMEM;
    free(argv[0]);
    argv[0] = path;
    snprintf(size, sizeof size, CONNECT_MAX_SIZE "=%zu", pool->terms.max_message_size);
    snprintf(via, sizeof via, CONNECT_VIA "=%s", pool->via);
    return strv_env_put(env, size) ?: strv_env_put(env, via);
}

static int orders_write(const char *keeper, const Server *server, char *const *own_env,
                        Buffer *text, Buffer *cleanup) {
    const ServerConfig *config = &server->config;
    CLEANUP(keeper_orders_clear) KeeperOrders written = {0};
    AUTO_BUFFER Buffer tmp = {0};
    AUTO_STRV char **env = NULL, **argv = NULL;
    const char *base = getenv("TMPDIR");
    uint64_t random;
    char id[17];

    if (strv_extend(&env, config->env) < 0 || strv_extend(&argv, config->argv) < 0 || !argv ||
        (config->origin && prepare_connect(keeper, server->pool, argv, &env) < 0))
        return -ENOMEM;
    for (char *const *own = own_env; own && *own; own++)
        if (!slice_starts_with(slice_of(*own), SLICE(USER_VALUE_PREFIX)) &&
            strv_env_put(&env, *own) < 0)
            return -ENOMEM;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return -EIO;
    snprintf(id, sizeof id, "%016" PRIx64, random);
    buffer_printf(&tmp, "%s/mcp-process-%s", base && base[0] == '/' ? base : "/tmp", id);
    keeper_orders_write(text,
                        &(KeeperOrders){config->stop_timeout, config->cwd, tmp.data, argv,
                                        config->stop_argv, env, (char **)own_env},
                        id);
    if (tmp.failed || text->failed || keeper_orders_parse(buffer_slice(text), &written) < 0)
        return -ENOMEM;

    strv_clear(&written.argv);
    if (keeper_orders_need_cleanup(&written))
        keeper_orders_write(cleanup, &written, id);
    return cleanup->failed ? -ENOMEM : 0;
}

static pid_t spawn_with(const char *program, char *name, const Buffer *orders,
                        const int fds[static KEEPER_ORDERS_FD]) {
    AUTO_CLOSE int fd = memfd_create("orders", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (pwrite(fd, orders->data, orders->size, 0) != (ssize_t)orders->size)
        return -ENOMEM;
    return spawn(&(Spawn){
        .path = program,
        .argv = (char *[]){KEEPER_PROGRAM, name, NULL},
        .env = (char *[]){NULL},
        .fds = {fds[0], fds[1], fds[2], fds[3], fd},
        .n_fds = KEEPER_ORDERS_FD + 1,
    });
}

pid_t keeper_spawn(const char *program, const Server *server, char *const *own_env,
                   KeeperPipes *pipes, Buffer *cleanup) {
    CLEANUP(ends_close) Ends ends = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    AUTO_BUFFER Buffer orders = {0};
    pid_t pid = orders_write(program, server, own_env, &orders, cleanup)
                    ?: ends_open(&ends) ?: spawn_with(program, server->config.name, &orders, ends.theirs);

    if (pid > 0)
        *pipes = (KeeperPipes){fd_take(&ends.ours[0]), fd_take(&ends.ours[1]),
                               fd_take(&ends.ours[2]), fd_take(&ends.ours[3])};
    return pid;
}

pid_t keeper_spawn_stand_in(const char *program, const Buffer *cleanup) {
    return spawn_with(program, NULL, cleanup, (int[]){-1, -1, STDERR_FILENO, -1});
}
