#include "pool/process/spare-dirs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"

/* The pool's loop waits for these walks. A larger tree counts as stored files. */
#define ENTRIES_MAX 1000
#define DEPTH_MAX 16

typedef struct StoredFileSearch {
    bool (*is_cache)(int dir, const char *above, const char *name, int depth);
    int n_entries;
} StoredFileSearch;

static void dir_close(DIR **dir) {
    if (*dir)
        closedir(*dir);
}

/* A server's files are untrusted, so no link is followed. */
static DIR *dir_open(int parent, const char *name) {
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (dir)
        fd_take(&fd);
    return dir;
}

static const char *dir_next(DIR *dir) {
    const struct dirent *entry;

    while ((entry = readdir(dir)) && MATCHES_ANY(entry->d_name, ".", ".."))
        continue;
    return entry ? entry->d_name : NULL;
}

static bool is_cache_in_layer(int dir, const char *above, const char *name, int depth) {
    return strcmp(name, "__pycache__") == 0 ||
           (strcmp(name, ".cache") == 0 && strcmp(above, "node_modules") == 0);
}

static bool is_cache_in_home(int dir, const char *above, const char *name, int depth) {
    return is_cache_in_layer(dir, above, name, depth) ||
           (depth == 1 && MATCHES_ANY(name, ".cache", ".npm", ".node-gyp")) ||
           (depth > 0 && faccessat(dir, "CACHEDIR.TAG", F_OK, AT_SYMLINK_NOFOLLOW) == 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static bool holds_stored_files(StoredFileSearch *w, int parent, const char *above, const char *name,
                               int depth) {
    CLEANUP(dir_close) DIR *dir = dir_open(parent, name);

    if (!dir)
        return errno != ENOENT;
    if (w->is_cache(dirfd(dir), above, name, depth))
        return false;
    for (const char *entry; (entry = dir_next(dir));)
        if (depth == DEPTH_MAX || ++w->n_entries > ENTRIES_MAX ||
            holds_stored_files(w, dirfd(dir), name, entry, depth + 1))
            return true;
    return false;
}

static bool home_holds_stored_files(const char *path) {
    return !path ||
           holds_stored_files(&(StoredFileSearch){is_cache_in_home}, AT_FDCWD, "", path, 0);
}

bool layer_files_are_stored(const char *path) {
    return !path ||
           holds_stored_files(&(StoredFileSearch){is_cache_in_layer}, AT_FDCWD, "", path, 0);
}

static char *home_of(const Server *server, const Digest *person) {
    return data_path_of_person(server->pool->dirs.data, server->config.name, person, "home");
}

static char *cache_of(const Server *server, const Digest *person, const char *below) {
    return data_path_of_person(server->pool->dirs.cache, server->config.name, person, below);
}

bool spare_dirs_suit(const Server *server, const Digest *person) {
    /* An installer that runs as written has the server's code there, and so its files too. */
    AUTO_FREE char *home = home_of(server, person),
                   *npx = cache_of(server, person, DATA_PACKAGE_CACHE "/npm/_npx"),
                   *uvx = cache_of(server, person, DATA_PACKAGE_CACHE "/uv/archive-v0");

    return !home_holds_stored_files(home) &&
           (server_config_is_installed(&server->config) ||
            (npx && uvx && !path_is_dir(npx) && !path_is_dir(uvx)));
}

/* Moves all that `to` lacks. Where both have a file, the running spare's stays. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void move_entries(int from_parent, const char *from_name, int to_parent, const char *to_name,
                         int depth) {
    CLEANUP(dir_close) DIR *from = dir_open(from_parent, from_name);
    CLEANUP(dir_close) DIR *to = dir_open(to_parent, to_name);

    for (const char *entry; from && to && (entry = dir_next(from));)
        if (renameat2(dirfd(from), entry, dirfd(to), entry, RENAME_NOREPLACE) < 0 &&
            errno == EEXIST && depth < DEPTH_MAX)
            move_entries(dirfd(from), entry, dirfd(to), entry, depth + 1);
}

/* The exchange comes first, so that a failure leaves the user's directory as it was. */
static int give(char **spares, const char *users) {
    int r = users ? path_make_dirs(users) : -ENOMEM;
    AUTO_FREE char *real = r < 0 ? NULL : realpath(users, NULL);

    if (!real || renameat2(AT_FDCWD, *spares, AT_FDCWD, real, RENAME_EXCHANGE) < 0)
        return r ?: -errno;
    move_entries(AT_FDCWD, *spares, AT_FDCWD, real, 0);
    path_remove_tree(*spares);
    free(*spares);
    *spares = TAKE_PTR(real);
    return 0;
}

int spare_dirs_give(ServerDirs *dirs, const Server *server, const Digest *person) {
    AUTO_FREE char *above =
        data_path_of_person(server->pool->dirs.data, server->config.name, person, NULL);
    AUTO_FREE char *home = home_of(server, person),
                   *cache = cache_of(server, person, DATA_PACKAGE_CACHE);
    bool is_new = !path_is_dir(above);
    int r = give(&dirs->home, home);

    if (r < 0)
        return r;
    dirs->is_spares = false;
    dirs->new_of_user = is_new ? TAKE_PTR(above) : NULL;
    return dirs->cache ? give(&dirs->cache, cache) : 0;
}

void spare_dirs_discard(ServerDirs *dirs) {
    if (dirs->is_spares && dirs->home)
        path_remove_tree(dirs->home);
    if (dirs->is_spares && dirs->cache)
        path_remove_tree(dirs->cache);
    if (dirs->temporary)
        path_remove_tree(dirs->temporary);
    server_dirs_clear(dirs);
}
