#include "pool/process/layers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/path.h"
#include "base/secret.h"
#include "base/strv.h"
#include "config/data-layout.h"

#define CLOSER_STACK (256 * KIB)

struct Layer {
    List node;
    char *root;     /* its DATA_LAYERS */
    char **folders; /* the one that is mounted, and those that are merged into it */
    InstallId install;
    int socket;
    unsigned n_processes;
    bool is_spares;
    bool is_unsettled;
};

static bool folder_holds_files(const char *folder) {
    AUTO_FREE char *path = path_join(folder, LAYER_FILES);
    DIR *files = path ? opendir(path) : NULL;
    const struct dirent *entry;

    if (!files)
        return errno != ENOENT && errno != ENOTDIR;
    while ((entry = readdir(files)) && FITS_ANY(entry->d_name, ".", ".."))
        continue;
    closedir(files);
    return entry;
}

static int list_folders(const char *root, char ***folders) {
    AUTO_STRV char **names = NULL;
    int r = path_list_folder(root, "", &names);

    for (char **name = names; r == 0 && name && *name; name++) {
        AUTO_FREE char *path = path_join(root, *name);

        if (strcmp(*name, LAYER_SET_ASIDE) != 0)
            r = path ? strv_push(folders, slice_of(path)) : -ENOMEM;
    }
    return r == -ENOENT ? 0 : r;
}

static char *root_of(const Server *server, const Digest *person) {
    const char *data = server->pool->folders.data;

    return person ? data_path_of_person(data, server->config.name, person, DATA_LAYERS)
                  : data_path(data, server->config.name, DATA_SPARE_LAYERS);
}

bool layers_hold_files(const Server *server, const Digest *person) {
    AUTO_STRV char **folders = NULL;

    if (!server_config_is_installed(&server->config) || !server->pool->folders.data)
        return false;

    AUTO_FREE char *root = root_of(server, person);
    if (!root || list_folders(root, &folders) < 0)
        return true;
    for (char **folder = folders; folder && *folder; folder++)
        if (folder_holds_files(*folder))
            return true;
    return false;
}

bool layer_holds_files(const Layer *layer) {
    for (char **folder = layer->folders; *folder; folder++)
        if (folder_holds_files(*folder))
            return true;
    return false;
}

bool layer_may_settle(const Layer *layer) {
    return layer->is_unsettled && layer->n_processes > 1;
}

bool layer_settle(Layer *layer) {
    if (!layer_may_settle(layer) || !layer_holds_files(layer))
        return false;
    layer->is_unsettled = false;
    return true;
}

bool layer_is_spares(const Layer *layer) {
    return layer && layer->is_spares;
}

static char *name_new_folder(const char *root) {
    char *path;

    return asprintf(&path, "%s/%s", root, secret_make_id().text) < 0 ? NULL : path;
}

static int choose_folders(Layer *layer, const List *mounted) {
    int r = path_make_folders(layer->root) ?: list_folders(layer->root, &layer->folders);

    LIST_FOREACH(Layer, other, mounted, node)
        for (char **folder = other->folders; *folder; folder++)
            strv_remove(layer->folders, *folder);
    /* A pool that was killed has left those. */
    while (layer->is_spares && layer->folders && *layer->folders) {
        path_remove_tree(*layer->folders);
        strv_remove(layer->folders, *layer->folders);
    }
    if (r < 0 || (layer->folders && *layer->folders))
        return r;

    AUTO_FREE char *fresh = name_new_folder(layer->root);
    return fresh ? strv_push(&layer->folders, slice_of(fresh)) : -ENOMEM;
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
    if ((r = choose_folders(layer, mounted)) < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    layer->socket = pair[0];
    list_append(mounted, &layer->node);
    *use = (LayerUse){PACKAGE_MOUNTS_LAYER, layer->folders, pair[1]};
    *result = TAKE_PTR(layer);
    return 0;
}

static void *close_socket(void *socket) {
    close((int)(intptr_t)socket);
    return NULL;
}

/* That ends the mount, for which the kernel first writes out the whole file system. */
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
        path_remove_tree(layer->folders[0]);
    if (layer->socket >= 0)
        close_without_waiting(layer->socket);
    list_remove(&layer->node);
    strv_clear(&layer->folders);
    free(layer->root);
    free(layer);
}

bool layer_give(Layer *layer, List *mounted, const Server *server, const Digest *person) {
    AUTO_FREE char *root = root_of(server, person), *folder = root ? name_new_folder(root) : NULL;
    AUTO_STRV char **empty = NULL;

    LIST_FOREACH(Layer, other, mounted, node)
        if (root && strcmp(other->root, root) == 0)
            return false;
    if (!folder || layers_hold_files(server, person) || list_folders(root, &empty) < 0 ||
        path_make_folders(root) < 0 || rename(layer->folders[0], folder) < 0)
        return false;
    for (char **old = empty; old && *old; old++)
        path_remove_tree(*old);
    free(layer->root);
    free(layer->folders[0]);
    layer->root = TAKE_PTR(root);
    layer->folders[0] = TAKE_PTR(folder);
    layer->is_spares = false;
    return true;
}
