#include "pool/process/server-folders.h"

#include <errno.h>
#include <fcntl.h>

#include "base/path.h"

#define FORMAT_FILE ".format"
#define FORMAT "1\n"
#define ID_SIZE 24

Slice server_folders_name_person(const Digest *person, DigestText *storage) {
    return slice_head(digest_format(person, storage), ID_SIZE);
}

static void write_server_folder(Buffer *out, const char *root, const char *name) {
    buffer_printf(out, "%s/", root);
    for (const char *c = name; *c; c++)
        if (*c == '/' || *c == '%' || (*c == '.' && c == name))
            buffer_printf(out, "%%%02X", (unsigned)*c);
        else
            buffer_append_char(out, *c);
}

static int make(const Buffer *above, const char *name, char **real) {
    AUTO_FREE char *path = above->failed ? NULL : path_join(above->data, name);
    int r = path ? path_make_folders(path) : -ENOMEM;

    return r < 0 ? r : (*real = realpath(path, NULL)) ? 0 : -errno;
}

/* A later release may lay things out otherwise, and to go on would look like the loss of all data.
 */
static int check_format(Server *server, const char *root) {
    AUTO_FREE char *path = path_join(root, FORMAT_FILE);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_BUFFER Buffer text = {0};

    if (fd < 0)
        return errno != ENOENT ? -errno : path_make_folders(root) ?: path_replace_file(path, SLICE(FORMAT));
    if (buffer_read_fd(&text, fd, 64) == 0 && slice_is(buffer_slice(&text), FORMAT))
        return 0;
    server_log(server, LOG_ERR, ": %s is damaged, or from a later release", path);
    return -ENOTSUP;
}

int server_folders_make(Server *server, const Digest *person, ServerFolders *f) {
    const PoolFolders *roots = &server->pool->folders;
    const ServerConfig *config = &server->config;
    bool is_sandboxed = config->sandbox.is_on, is_someones = !digest_equal(person, &(Digest){{0}});
    AUTO_BUFFER Buffer own = {0}, users = {0}, caches = {0};
    DigestText id;

    if (!is_sandboxed && !config->uses_server_data && !config->uses_user_data)
        return 0;
    if (!roots->data || !roots->cache || !roots->scratch)
        return -ENOENT;
    write_server_folder(&own, roots->data, config->name);
    write_server_folder(&caches, roots->cache, config->name);
    buffer_printf(
        &users, "%s/users/%.*s", buffer_string(&own),
        SLICE_ARGS(is_someones ? server_folders_name_person(person, &id) : SLICE(USER_ANONYMOUS)));
    if (own.failed || users.failed ||
        (is_someones && !path_is_folder(users.data) && !(f->new_of_user = strdup(users.data))))
        return -ENOMEM;

    bool has_home = is_sandboxed && (config->warm == 0 || config->scope == SCOPE_SHARED ||
                                     config->scope == SCOPE_BROADCAST);
    int r = check_format(server, roots->data);
    if (r == 0 && has_home)
        r = make(is_someones ? &users : &own, "home", &f->home);
    if (r == 0 && is_sandboxed)
        r = make(&caches, "packages", &f->cache);
    if (r == 0 && config->uses_server_data)
        r = make(&own, "data", &f->server_data);
    return r == 0 && config->uses_user_data ? make(&users, "data", &f->user_data) : r;
}

void server_folders_clear(ServerFolders *f) {
    free(f->home);
    free(f->cache);
    free(f->server_data);
    free(f->user_data);
    free(f->new_of_user);
}
