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
#include "pool/process/sandbox-orders.h"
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

static int orders_fill(KeeperOrders *o, const char *keeper, const Launch *launch, const char *id) {
    const ServerConfig *config = &launch->server->config;
    const char *base = config->sandbox.is_on ? NULL : getenv("TMPDIR");
    AUTO_BUFFER Buffer tmp = {0};

    buffer_printf(&tmp, "%s/mcp-process-%s", base && base[0] == '/' ? base : "/tmp", id);
    *o = (KeeperOrders){.stop_timeout = config->stop_timeout,
                        .tmp = buffer_take(&tmp),
                        .memory_max = config->memory_max,
                        .is_filtered = launch->server->pool->is_loosened,
                        .values = (char **)launch->own_env,
                        .server_data = launch->folders->server_data,
                        .user_data = launch->folders->user_data};
    if (!o->tmp || (config->cwd && !(o->cwd = strdup(config->cwd))) ||
        strv_extend(&o->env, config->env) < 0 || strv_extend(&o->argv, config->argv) < 0 ||
        !o->argv || (config->stop_argv && strv_extend(&o->stop_argv, config->stop_argv) < 0) ||
        (config->origin && prepare_connect(keeper, launch->server->pool, o->argv, &o->env) < 0))
        return -ENOMEM;
    for (char *const *own = launch->own_env; own && *own; own++)
        if (!slice_starts_with(slice_of(*own), SLICE(USER_VALUE_PREFIX)) &&
            strv_env_put(&o->env, *own) < 0)
            return -ENOMEM;
    return config->sandbox.is_on ? sandbox_orders_add(o, launch->server, launch->folders, id) : 0;
}

static int orders_write(const char *keeper, const Launch *launch, Buffer *text, Buffer *cleanup) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    CLEANUP(keeper_orders_clear) KeeperOrders written = {0};
    uint64_t random;
    char id[17];

    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return -EIO;
    snprintf(id, sizeof id, "%016" PRIx64, random);
    if (orders_fill(&orders, keeper, launch, id) < 0)
        return -ENOMEM;
    keeper_orders_write(text, &orders, id);
    if (text->failed || keeper_orders_parse(buffer_slice(text), &written) < 0)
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

pid_t keeper_spawn(const char *program, const Launch *launch, KeeperPipes *pipes, Buffer *cleanup) {
    CLEANUP(ends_close) Ends ends = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    AUTO_BUFFER Buffer orders = {0};
    pid_t pid = orders_write(program, launch, &orders, cleanup)
                    ?: ends_open(&ends) ?: spawn_with(program, launch->server->config.name, &orders, ends.theirs);

    if (pid > 0)
        *pipes = (KeeperPipes){fd_take(&ends.ours[0]), fd_take(&ends.ours[1]),
                               fd_take(&ends.ours[2]), fd_take(&ends.ours[3])};
    return pid;
}

pid_t keeper_spawn_stand_in(const char *program, const Buffer *cleanup) {
    return spawn_with(program, NULL, cleanup, (int[]){-1, -1, STDERR_FILENO, -1});
}
