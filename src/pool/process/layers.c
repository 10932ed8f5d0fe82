#include "pool/process/layers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"
#include "pool/process/spare-dirs.h"

#define CLOSER_STACK (256 * KIB)

struct Layer {
    List node;
    char *root;  /* its DATA_LAYERS */
    char **dirs; /* the one that is mounted, and those that are merged into it */
    InstallId install;
    int socket;
    unsigned n_processes;
    bool is_spares;
    bool is_unsettled;
};

static bool dir_holds_files(const char *dir) {
    AUTO_FREE char *path = path_join(dir, LAYER_FILES);
    DIR *files = path ? opendir(path) : NULL;
    const struct dirent *entry;

    if (!files)
        return errno != ENOENT && errno != ENOTDIR;
    while ((entry = readdir(files)) && MATCHES_ANY(entry->d_name, ".", ".."))
        continue;
    closedir(files);
    return entry;
}

static int list_dirs(const char *root, char ***dirs) {
    AUTO_STRV char **names = NULL;
    int r = path_list_dir(root, "", &names);

    for (char **name = names; r == 0 && name && *name; name++) {
        AUTO_FREE char *path = path_join(root, *name);

        if (strcmp(*name, LAYER_SET_ASIDE) != 0)
            r = path ? strv_push(dirs, slice_of(path)) : -ENOMEM;
    }
    return r == -ENOENT ? 0 : r;
}

static char *root_of(const Server *server, const Digest *person) {
    const char *data = server->pool->dirs.data;

    return person ? data_path_of_person(data, server->config.name, person, DATA_LAYERS)
                  : data_path(data, server->config.name, DATA_SPARE_LAYERS);
}

static bool dir_holds_more_than_caches(const char *dir) {
    AUTO_FREE char *path = path_join(dir, LAYER_FILES);

    return layer_files_are_stored(path);
}

static bool any_layer(const Server *server, const Digest *person, bool (*holds)(const char *dir)) {
    AUTO_STRV char **dirs = NULL;

    if (!server_config_is_installed(&server->config) || !server->pool->dirs.data)
        return false;

    AUTO_FREE char *root = root_of(server, person);
    if (!root || list_dirs(root, &dirs) < 0)
        return true;
    for (char **dir = dirs; dir && *dir; dir++)
        if (holds(*dir))
            return true;
    return false;
}

bool layers_hold_files(const Server *server, const Digest *person) {
    return any_layer(server, person, dir_holds_files);
}

bool layers_hold_stored_files(const Server *server, const Digest *person) {
    return any_layer(server, person, dir_holds_more_than_caches);
}

bool layer_holds_files(const Layer *layer) {
    for (char **dir = layer->dirs; *dir; dir++)
        if (dir_holds_files(*dir))
            return true;
    return false;
}

bool layer_may_settle(const Layer *layer) {
    return layer->is_unsettled && layer->n_processes > 1;
}

bool layer_check_first_file(Layer *layer) {
    if (!layer_may_settle(layer) || !layer_holds_files(layer))
        return false;
    layer->is_unsettled = false;
    return true;
}

bool layer_is_spares(const Layer *layer) {
    return layer && layer->is_spares;
}

static char *name_new_dir(const char *root) {
    char *path;

    return asprintf(&path, "%s/%s", root, secret_make_id().text) < 0 ? NULL : path;
}

static int choose_dirs(Layer *layer, const List *mounted) {
    int r = path_make_dirs(layer->root) ?: list_dirs(layer->root, &layer->dirs);

    LIST_FOREACH(Layer, other, mounted, node)
        for (char **dir = other->dirs; *dir; dir++)
            strv_remove(layer->dirs, *dir);
    /* Removes the spare layers that a killed pool has left behind. */
    while (layer->is_spares && layer->dirs && *layer->dirs) {
        path_remove_tree(*layer->dirs);
        strv_remove(layer->dirs, *layer->dirs);
    }
    if (r < 0 || (layer->dirs && *layer->dirs))
        return r;

    AUTO_FREE char *fresh = name_new_dir(layer->root);
    return fresh ? strv_push(&layer->dirs, slice_of(fresh)) : -ENOMEM;
}

int layer_open(List *mounted, const Server *server, const Digest *person, const Package *package,
               Layer **result, LayerUse *use) {
    AUTO_FREE char *root = root_of(server, person);
    int pair[2], r;

    LIST_FOREACH(Layer, layer, mounted, node)
        if (root && person && strcmp(layer->root, root) == 0 &&
            strcmp(layer->install.text, package->id.text) == 0) {
            *use = (LayerUse){PACKAGE_JOINS_LAYER, NULL, fcntl(layer->socket, F_DUPFD_CLOEXEC, 0)};
            if (use->socket < 0)
                return -errno;
            layer->n_processes++;
            layer->is_unsettled = true;
            *result = layer;
            return 0;
        }

    CLEANUP(layer_close) Layer *layer = root ? malloc(sizeof *layer) : NULL;
    if (!layer)
        return -ENOMEM;
    *layer = (Layer){.root = TAKE_PTR(root),
                     .install = package->id,
                     .socket = -1,
                     .n_processes = 1,
                     .is_spares = !person};
    list_init(&layer->node);
    if ((r = choose_dirs(layer, mounted)) < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    layer->socket = pair[0];
    list_append(mounted, &layer->node);
    *use = (LayerUse){PACKAGE_MOUNTS_LAYER, layer->dirs, pair[1]};
    *result = TAKE_PTR(layer);
    return 0;
}

static void *close_socket(void *socket) {
    close((int)(intptr_t)socket);
    return NULL;
}

/* Closing ends the mount, for which the kernel syncs the whole file system, so a thread does it. */
static void close_without_waiting(int socket) {
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is only carried. */
    if (pthread_create(&thread, &attributes, close_socket, (void *)(intptr_t)socket) != 0)
        close(socket);
    pthread_attr_destroy(&attributes);
}

void layer_close(Layer **closed) {
    Layer *layer = TAKE_PTR(*closed);

    if (!layer || --layer->n_processes > 0)
        return;
    if (layer->is_spares && layer->socket >= 0)
        path_remove_tree(layer->dirs[0]);
    if (layer->socket >= 0)
        close_without_waiting(layer->socket);
    list_remove(&layer->node);
    strv_clear(&layer->dirs);
    free(layer->root);
    free(layer);
}

bool layer_give(Layer *layer, List *mounted, const Server *server, const Digest *person) {
    AUTO_FREE char *root = root_of(server, person), *dir = root ? name_new_dir(root) : NULL;
    AUTO_STRV char **empty = NULL;

    LIST_FOREACH(Layer, other, mounted, node)
        if (root && strcmp(other->root, root) == 0)
            return false;
    if (!dir || layers_hold_stored_files(server, person) || list_dirs(root, &empty) < 0 ||
        path_make_dirs(root) < 0 || rename(layer->dirs[0], dir) < 0)
        return false;
    for (char **old = empty; old && *old; old++)
        path_remove_tree(*old);
    free(layer->root);
    free(layer->dirs[0]);
    layer->root = TAKE_PTR(root);
    layer->dirs[0] = TAKE_PTR(dir);
    layer->is_spares = false;
    return true;
}
