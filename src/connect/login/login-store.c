#include "connect/login/login-store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/http/url.h"

#define FILE_SIZE_MAX MIB

char *login_store_path(const char *url, const char *client) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    Digest digest = digest_of_list((Slice[]){slice_of(url), slice_of(client)}, 2);
    AUTO_BUFFER Buffer path = {0};
    DigestText name;

    if (state && state[0] == '/')
        buffer_printf(&path, "%s", state);
    else if (home && home[0] == '/')
        buffer_printf(&path, "%s/.local/state", home);
    else
        return NULL;
    buffer_printf(&path, "/" PACKAGE_NAME "/logins/%.32s.json", digest_format(&digest, &name).data);
    return buffer_take(&path);
}

int login_store_lock(const char *path) {
    AUTO_BUFFER Buffer name = {0};

    buffer_printf(&name, "%s.lock", path);
    if (name.failed)
        return -ENOMEM;
    for (char *slash = name.data; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(name.data, 0700);
        *slash = '/';
    }

    AUTO_CLOSE int fd = open(name.data, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        log_info("waiting for another mcp-relay connect, which is signing in to the same server");
    return fd < 0 || flock(fd, LOCK_EX) < 0 ? -errno : fd_take(&fd);
}

int login_store_read(const char *path, json_object **grant) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER Buffer text = {0};
    int r = fd < 0 ? -errno : buffer_read_fd(&text, fd, FILE_SIZE_MAX);

    if (r < 0)
        return r;

    AUTO_JTREE json_object *file = jtree_parse(slice_trim(buffer_slice(&text)));
    if (jtree_get_int(file, "format") > LOGIN_FORMAT)
        return -EPROTONOSUPPORT;
    *grant = json_object_get(jtree_member(file, "grant", json_type_object));
    return *grant ? 0 : -EBADMSG;
}

int login_store_write(const char *path, const char *url, json_object *grant) {
    AUTO_JTREE json_object *file = json_object_new_object();
    AUTO_BUFFER Buffer origin = {0}, text = {0};

    url_write_origin(&origin, slice_of(url));
    if (!jtree_put_int(file, "format", LOGIN_FORMAT) ||
        !jtree_put_bytes(file, "server", buffer_slice(&origin)) ||
        !jtree_put(file, "grant", json_object_get(grant)))
        return -ENOMEM;
    jtree_write(&text, file);
    buffer_append_char(&text, '\n');
    return text.failed ? -ENOMEM : path_replace_file(path, buffer_slice(&text));
}
