#include "pool/process/server-dirs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/config/data-layout.h"

#define FORMAT_FILE ".format"
#define FORMAT "1\n"

static void write_server_dir(Buffer *out, const char *root, const char *name) {
    buffer_printf(out, "%s/", root);
    data_write_name(out, name);
}

static int make_path(const char *path, char **real) {
    int r = path ? path_make_dirs(path) : -ENOMEM;

    return r < 0 ? r : (*real = realpath(path, NULL)) ? 0 : -errno;
}

static int make(const Buffer *above, const char *name, char **real) {
    AUTO_FREE char *path = above->failed ? NULL : path_join(above->data, name);

    return make_path(path, real);
}

/* A later release may use another layout, and carrying on would look like the loss of all data. */
static int check_format(Server *server, const char *root) {
    AUTO_FREE char *path = path_join(root, FORMAT_FILE);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_BUFFER Buffer text = {0};

    if (fd < 0 && errno != ENOENT)
        return -errno;
    if (fd < 0)
        return path_make_dirs(root) ?: path_replace_file(path, SLICE(FORMAT));
    if (buffer_read_fd(&text, fd, 64) == 0 && slice_is(buffer_slice(&text), FORMAT))
        return 0;
    server_log(server, LOG_ERR, ": %s is damaged, or from a later release", path);
    return -ENOTSUP;
}

/* The package cache has the same owner as the home directory. */
static int make_cache(const Server *server, const Digest *person, bool is_trial, char **real) {
    AUTO_FREE char *path =
        data_path_of_person(server->pool->dirs.cache, server->config.name, person,
                            is_trial ? "trial/" DATA_PACKAGE_CACHE : DATA_PACKAGE_CACHE);

    return make_path(path, real);
}

static int name_aliases(const Buffer *server_dir, ServerDirs *dirs) {
    AUTO_FREE char *real = realpath(buffer_string(server_dir), NULL);

    if (!real)
        return -errno;
    return (dirs->home_alias = path_join(real, DATA_OWN_HOME)) &&
                   (!dirs->cache || (dirs->cache_alias = path_join(real, DATA_OWN_CACHE)))
               ? 0
               : -ENOMEM;
}

static int make_for_spare(const Server *server, const char *root, bool is_only_spare, char **real) {
    AUTO_FREE char *all = data_path(root, server->config.name, DATA_SPARES);
    AUTO_FREE char *path = all ? path_join(all, secret_make_id().text) : NULL;

    if (all && is_only_spare)
        path_remove_tree(all);
    return make_path(path, real);
}

int server_dirs_make_for_spare(Server *server, bool is_only_spare, ServerDirs *dirs) {
    const PoolDirs *roots = &server->pool->dirs;
    AUTO_BUFFER Buffer own = {0};

    if (!roots->data || !roots->cache || !roots->scratch)
        return -ENOENT;
    dirs->is_spares = true;
    write_server_dir(&own, roots->data, server->config.name);

    int r = check_format(server, roots->data)
                ?: make_for_spare(server, roots->data, is_only_spare, &dirs->home);
    if (r == 0 && !server_config_is_installed(&server->config))
        r = make_for_spare(server, roots->cache, is_only_spare, &dirs->cache);
    if (r == 0 && server->config.uses_server_data)
        r = make(&own, "data", &dirs->server_data);
    return r ?: name_aliases(&own, dirs);
}

int server_dirs_make(Server *server, const Digest *person, DirsUse use, ServerDirs *dirs) {
    const PoolDirs *roots = &server->pool->dirs;
    const ServerConfig *config = &server->config;
    bool is_trial = use != DIRS_TO_SERVE, has_user_homes = server_config_has_user_homes(config);
    bool is_sandboxed = config->sandbox.is_on, is_someones = !is_trial && !digest_is_zero(person);
    AUTO_BUFFER Buffer own = {0}, users = {0}, caches = {0};
    DigestText id;

    if (!is_sandboxed && !config->uses_server_data && !config->uses_user_data)
        return 0;
    if (!roots->data || !roots->cache || !roots->scratch)
        return -ENOENT;
    write_server_dir(&own, roots->data, config->name);
    write_server_dir(&caches, roots->cache, config->name);
    if (use == DIRS_FOR_ONE_TRIAL)
        buffer_printf(&users, "%s/trial-%s", roots->scratch, secret_make_id().text);
    else if (is_trial)
        buffer_printf(&users, "%s/trial", buffer_string(&caches));
    else
        buffer_printf(&users, "%s/" DATA_USERS "/%.*s", buffer_string(&own),
                      SLICE_ARGS(data_name_person(person, &id)));
    if (own.failed || users.failed ||
        (use == DIRS_FOR_ONE_TRIAL && !(dirs->temporary = strdup(users.data))) ||
        (is_someones && !path_is_dir(users.data) && !(dirs->new_of_user = strdup(users.data))))
        return -ENOMEM;

    int r = check_format(server, roots->data);
    if (r == 0 && is_sandboxed)
        r = make(is_someones || (is_trial && has_user_homes) ? &users : &own, "home", &dirs->home);
    if (r == 0 && dirs->home && !server_config_is_installed(config))
        r = dirs->temporary && has_user_homes
                ? make(&users, DATA_PACKAGE_CACHE, &dirs->cache)
                : make_cache(server, is_someones ? person : &(Digest){{0}},
                             is_trial && config->has_auth && has_user_homes, &dirs->cache);
    if (r == 0 && is_someones && dirs->home)
        r = name_aliases(&own, dirs);
    if (r == 0 && config->uses_server_data)
        r = make(&own, "data", &dirs->server_data);
    return r == 0 && config->uses_user_data ? make(&users, "data", &dirs->user_data) : r;
}

static int set_aside(const char *server, const char *user, Slice id, int64_t removed,
                     json_object *paths) {
    AUTO_BUFFER Buffer from = {0}, to = {0};
    char date[32] = "";
    struct tm parts;

    buffer_printf(&from, "%s/" DATA_USERS "/%.*s", server, SLICE_ARGS(id));
    buffer_printf(&to, "%s/" DATA_REMOVED, server);
    if (from.failed || to.failed)
        return -ENOMEM;

    int r = path_is_dir(from.data) ? path_make_dirs(to.data) : 0;
    if (gmtime_r(&(time_t){removed}, &parts))
        strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", &parts);
    buffer_append_char(&to, '/');

    size_t start = to.size;
    data_write_name(&to, user);
    /* A file's name has at most 255 bytes. */
    to.size = MIN(to.size, start + 200);
    buffer_printf(&to, "@%s", date);
    if (r < 0 || to.failed)
        return r ?: -ENOMEM;
    /* A removal may be retried, and a stopping process may have recreated the directory since. */
    if (rename(from.data, to.data) < 0 && errno != ENOENT && errno != ENOTEMPTY)
        return -errno;
    if (path_is_dir(to.data))
        jtree_append(paths, json_object_new_string(to.data));
    return 0;
}

int server_dirs_set_aside(const Pool *pool, const char *user, const Digest *person, int64_t removed,
                          json_object *paths) {
    AUTO_STRV char **servers = NULL;
    DigestText id;
    int r = pool->dirs.data ? path_list_dir(pool->dirs.data, "", &servers) : 0;

    for (char **name = servers; name && *name; name++) {
        AUTO_FREE char *server = path_join(pool->dirs.data, *name);

        r = (server ? set_aside(server, user, data_name_person(person, &id), removed, paths)
                    : -ENOMEM)
                ?: r;
    }
    return r == -ENOENT && !servers ? 0 : r;
}

void server_dirs_clear(ServerDirs *dirs) {
    free(dirs->home);
    free(dirs->cache);
    free(dirs->server_data);
    free(dirs->user_data);
    free(dirs->new_of_user);
    free(dirs->temporary);
    free(dirs->home_alias);
    free(dirs->cache_alias);
    *dirs = (ServerDirs){0};
}
