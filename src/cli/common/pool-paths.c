#include "cli/common/pool-paths.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/storage.h"
#include "lib/config/tokens.h"

/* Takes ownership of `path`. */
static int push(char ***list, char *path) {
    int r = path ? strv_push(list, slice_of(path)) : -ENOMEM;

    free(path);
    return r;
}

int pool_paths_list_configuration(const RelayConfig *relay, char ***paths) {
    const char *file = relay->front_path ?: relay->n_pools > 0 ? relay->pools[0].path : NULL;
    AUTO_FREE char *dir = file ? path_dir_of(file) : NULL;
    AUTO_FREE char *whole = dir ? path_join(dir, basename(file)) : NULL;

    if (!whole)
        return file ? -errno : 0;
    return strv_push(paths, slice_of(whole)) ?: push(paths, path_join(dir, "relay.env"))
        ?: push(paths, relay->front_path ? path_join(dir, "pools") : document_secrets_path(whole))
        ?: push(paths, tokens_path_for(relay->front_path ? dir : whole));
}

static int add_option(char ***argv, const char *option, const char *dir, const char *name,
                      const char *more) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s/%s%s", dir, name, more);
    return path.failed ? -ENOMEM : strv_extend(argv, (char *[]){(char *)option, path.data, NULL});
}

static int add_storage(char ***argv, const char *option, StorageId id, const char *state,
                       const PoolConfig *pool) {
    return strv_push(argv, slice_of(option)) ?: push(argv, storage_path(id, state, pool->name));
}

static int hide(char ***argv, const char *path) {
    AUTO_BUFFER Buffer glob = {0};

    for (; *path; path++)
        buffer_printf(&glob, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    return glob.failed ? -ENOMEM : strv_extend(argv, (char *[]){"--hide", glob.data, NULL});
}

int pool_paths_add(char ***argv, const RelayConfig *relay, const PoolConfig *pool,
                   const Workspace *workspace, const char *state) {
    AUTO_FREE char *lasting = realpath(state ?: workspace->path, NULL);
    AUTO_STRV char **configuration = NULL;

    if (!lasting)
        return -errno;

    int r = add_storage(argv, "--data", STORAGE_SERVERS, lasting, pool)
                ?: add_storage(argv, "--cache", STORAGE_PACKAGES, lasting, pool);
    if (r == 0)
        r = add_option(argv, "--scratch", workspace->path, ".scratch", "") ?: hide(argv, lasting);
    /* Hide every workspace: another run's sockets are as dangerous as ours. */
    if (r == 0)
        r = add_option(argv, "--hide", workspace_base(), WORKSPACE_PREFIX, "??????")
                ?: pool_paths_list_configuration(relay, &configuration);
    for (char **path = configuration; r == 0 && path && *path; path++)
        r = hide(argv, *path);
    return r;
}

int pool_paths_add_packages(char ***argv, const PoolConfig *pool, const char *state) {
    AUTO_FREE char *lasting = realpath(state, NULL);

    if (!lasting)
        return -errno;
    return add_storage(argv, "--locks", STORAGE_SERVERS, lasting, pool)
        ?: add_storage(argv, "--installs", STORAGE_PACKAGES, lasting, pool) ?: hide(argv, lasting);
}
