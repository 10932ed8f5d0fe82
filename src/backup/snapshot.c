#include "backup/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "backup/format.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/control/control.h"

/* The pool enforces a shorter timeout of its own. */
#define ANSWER_TIME (600 * SECOND)

static bool fits(const char *name, const char *glob) {
    return fnmatch(glob, name, FNM_PATHNAME) == 0;
}

bool snapshot_is_needed(const char *name) {
    return fits(name, "homes/*") || fits(name, "servers/*/*/users/*") ||
           fits(name, "servers/*/*/data") || fits(name, "servers/*/*/home") ||
           fits(name, "servers/*/*/layers");
}

bool snapshot_begin(const BackupHost *host, const char *name, int *lease) {
    AUTO_JTREE json_object *request = control_request("snapshot"), *reply = NULL;
    Slice rest = slice_of(name), part, pool, server, kind;
    int ends[2];

    if (!host->runtime)
        return true;
    slice_split(&rest, '/', &part);
    slice_split(&rest, '/', &pool);
    slice_split(&rest, '/', &server);
    slice_split(&rest, '/', &kind);
    jtree_put_bytes(request, "server", server.size > 0 ? server : SLICE_NONE);
    jtree_put_bytes(request, "person", rest.size > 0 ? rest : SLICE_NONE);

    AUTO_FREE char *pool_name = slice_dup(pool);
    int r = !pool_name || pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    if (r == 0) {
        r = control_ask(
            &(ControlTarget){host->runtime, CONTROL_DIR, pool_name, ANSWER_TIME, &ends[0]}, request,
            &reply);
        close(ends[0]);
        *lease = ends[1];
    }
    if ((r == 0 && !*jtree_get_string(reply, "error")) || r == -ENOENT || r == -ECONNREFUSED)
        return true;
    log_error("%s: its pool does not hold it still: %s", name,
              r < 0 ? control_explain(r) : jtree_get_string(reply, "error"));
    return false;
}

/* The sum does not depend on the order of the entries. Takes ownership of `fd`. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void add_dir(Digest *sum, int fd, const char *name, unsigned depth) {
    DIR *dir = fd >= 0 && depth < DEPTH_MAX ? fdopendir(fd) : NULL;

    if (!dir) {
        fd_close(&fd);
        return;
    }
    for (const struct dirent *d; (d = readdir(dir));) {
        AUTO_FREE char *path = path_join(name, d->d_name);
        struct stat st;

        if (!path || MATCHES_ANY(d->d_name, ".", "..") || storage_is_cache(path) ||
            fstatat(fd, d->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        /* Ignore a directory's own times, which change when a cache in it does. */
        int64_t facts[] = {(int64_t)st.st_ino, st.st_size, st.st_ctim.tv_sec, st.st_ctim.tv_nsec};
        Digest one = digest_of_list(
            (Slice[]){slice_of(path),
                      {(char *)facts, S_ISREG(st.st_mode) ? sizeof facts : sizeof *facts}},
            2);
        for (size_t i = 0; i < sizeof one.bytes; i++)
            sum->bytes[i] ^= one.bytes[i];
        if (S_ISDIR(st.st_mode))
            add_dir(sum, openat(fd, d->d_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                    path, depth + 1);
    }
    closedir(dir);
}

Digest snapshot_fingerprint(int dir, const char *name) {
    Digest sum = {{0}};

    add_dir(&sum, openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), name, 0);
    return sum;
}
