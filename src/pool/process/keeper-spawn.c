#include "pool/process/keeper-spawn.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/contract/connect.h"
#include "lib/contract/egress.h"
#include "lib/contract/keeper.h"
#include "pool/process/package-orders.h"
#include "pool/process/sandbox-orders.h"

/* mcp-relay-connect is in the keeper's directory, and needs settings that are not in the entry. */
static int prepare_connect(const char *keeper, const Pool *pool, char **argv, char ***env) {
    AUTO_FREE char *dir = path_dir_of(keeper);
    char size[64], via[64], *path = dir ? path_join(dir, CONNECT_PROGRAM) : NULL;

    if (!path)
        return -ENOMEM;
    free(argv[0]);
    argv[0] = path;
    snprintf(size, sizeof size, CONNECT_MAX_SIZE "=%zu", pool->shared.max_message_size);
    snprintf(via, sizeof via, CONNECT_VIA "=%s", pool->via);
    return strv_env_put(env, size) ?: strv_env_put(env, via);
}

static int orders_fill(KeeperOrders *o, const char *keeper, const Launch *launch, const char *id) {
    const ServerConfig *config = launch->config;
    const char *base = config->sandbox.is_on ? NULL : getenv("TMPDIR");
    const char *cgroup = launch->server->pool->dirs.cgroup;
    AUTO_BUFFER Buffer tmp = {0};

    buffer_printf(&tmp, "%s/mcp-process-%s", base && base[0] == '/' ? base : "/tmp", id);
    *o = (KeeperOrders){.stop_timeout = config->stop_timeout,
                        .tmp = buffer_take(&tmp),
                        .memory_max = config->memory_max,
                        .is_filtered = launch->server->pool->allows_sandboxes,
                        .passes_socket = launch->channel >= 0,
                        .tasks_max = config->tasks_max,
                        .server_data = launch->dirs->server_data,
                        .user_data = launch->dirs->user_data};
    if (!o->tmp || (config->cwd && !(o->cwd = strdup(config->cwd))) ||
        orders_fill_env(o, config, launch->own_env) < 0 ||
        strv_extend(&o->argv, config->argv) < 0 || !o->argv ||
        (config->stop_argv && strv_extend(&o->stop_argv, config->stop_argv) < 0) ||
        (config->origin && prepare_connect(keeper, launch->server->pool, o->argv, &o->env) < 0))
        return -ENOMEM;
    if (config->memory_max > 0 && cgroup && !(o->cgroup = path_join(cgroup, id)))
        return -ENOMEM;
    if (!config->sandbox.is_on)
        return 0;
    return sandbox_orders_add(o, config, &launch->server->pool->dirs, launch->dirs, id)
               ?: launch->package ? package_orders_add(o, launch)
                                  : 0;
}

static int orders_write(const char *keeper, const Launch *launch, Buffer *text, Buffer *cleanup) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    CLEANUP(keeper_orders_clear) KeeperOrders written = {0};
    RandomId random = secret_make_id();
    const char *id = random.text;

    if (orders_fill(&orders, keeper, launch, id) < 0)
        return -ENOMEM;
    keeper_orders_write(text, &orders, id);
    if (text->failed || keeper_orders_parse(buffer_slice(text), &written) < 0)
        return -ENOMEM;

    /* Done only now, since a proxy's password may have been an unexpanded ${user.NAME}. */
    bool has_changed = false;
    if (written.sandbox.scratch && sandbox_has_egress(&written.sandbox) &&
        proxy_variables_encode(written.env, &has_changed) < 0)
        return -ENOMEM;
    if (has_changed) {
        buffer_reset(text);
        keeper_orders_write(text, &written, NULL);
    }

    strv_clear(&written.argv);
    written.passes_socket = false;
    /* Another process may be using the layer when the cleanup keeper runs. */
    written.sandbox.package_access = PACKAGE_READ_ONLY;
    if (keeper_orders_need_cleanup(&written))
        keeper_orders_write(cleanup, &written, id);
    return text->failed || cleanup->failed ? -ENOMEM : 0;
}

pid_t keeper_spawn(const char *program, const Launch *launch, KeeperPipes *pipes, Buffer *cleanup) {
    AUTO_BUFFER Buffer orders = {0};

    return orders_write(program, launch, &orders, cleanup)
               ?: keeper_start(
                      &(KeeperStart){program, launch->server->config.name, &orders,
                                     launch->channel >= 0 ? launch->channel : launch->layer.socket},
                      pipes);
}

pid_t keeper_spawn_cleanup(const char *program, const Buffer *cleanup) {
    return keeper_start(&(KeeperStart){program, NULL, cleanup, -1}, NULL);
}

void keeper_spawn_update_cleanup(Buffer *cleanup, const ServerDirs *dirs) {
    CLEANUP(keeper_orders_clear) KeeperOrders orders = {0};
    char *moved[] = {dirs->home, dirs->home_alias, dirs->cache, dirs->cache_alias, NULL};

    if (cleanup->size == 0 || keeper_orders_parse(buffer_slice(cleanup), &orders) < 0)
        return;
    strv_clear(&orders.sandbox.own_elsewhere);
    if (strv_extend(&orders.sandbox.own_elsewhere, moved) < 0)
        return;
    buffer_reset(cleanup);
    keeper_orders_write(cleanup, &orders, NULL);
}
