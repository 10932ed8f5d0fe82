/*
 * Files are copied, since a cache and a layer may be on different file systems. The cache is kept
 * under another name.
 */
#include "install/adopt.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/base/digest.h"
#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/config/package-cache.h"
#include "lib/contract/keeper.h"

#define DRAFT ".adopting"
#define ADOPTED ".adopted-"

typedef struct Adoption {
    InstallTask *task;
    const char *draft;
    int64_t n_files;
} Adoption;

static int copy_file(const char *from, const char *to) {
    AUTO_CLOSE int in = open(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_FREE char *dir = strndup(to, (size_t)(strrchr(to, '/') - to));
    struct stat st;
    ssize_t size;

    if (in < 0 || fstat(in, &st) < 0)
        return -errno;

    int r = dir ? path_make_dirs(dir) : -ENOMEM;
    AUTO_CLOSE int out =
        r < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st.st_mode & ACCESSPERMS);
    if (out < 0)
        return r ?: -errno;
    while ((size = sendfile(out, in, NULL, 64 * MIB)) > 0)
        continue;
    return size < 0 || futimens(out, (struct timespec[]){st.st_atim, st.st_mtim}) < 0 ? -errno : 0;
}

/* Each environment in the cache becomes a layer. The next start merges those layers. */
static bool adopt_file(void *adoption, const char *path, const char *within) {
    Adoption *a = adoption;
    Digest environment = digest_of((Slice){path, (size_t)(within - path)});
    AUTO_BUFFER Buffer to = {0};

    buffer_printf(&to, "%s/%.16s/" LAYER_FILES "/%s", a->draft,
                  digest_format(&environment, &(DigestText){0}).data, within);

    int r = to.failed ? -ENOMEM : copy_file(path, to.data);
    a->n_files++;
    return r == 0 || install_task_fail(a->task, "%s: %s", path, strerror(-r));
}

static int publish(const char *draft, const char *layers) {
    AUTO_CLOSE int fd = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV char **names = NULL;
    int r = fd < 0 || syncfs(fd) < 0 ? -errno : path_list_dir(draft, "", &names);

    for (char **name = names; r == 0 && name && *name; name++) {
        AUTO_FREE char *to = path_join(layers, secret_make_id().text);

        r = !to ? -ENOMEM : renameat(fd, *name, AT_FDCWD, to) < 0 ? -errno : 0;
    }
    return r;
}

static bool has_files(const char *layers) {
    AUTO_STRV char **names = NULL;

    path_list_dir(layers, "", &names);
    for (char **name = names; name && *name; name++) {
        AUTO_BUFFER Buffer path = {0};
        AUTO_STRV char **files = NULL;

        buffer_printf(&path, "%s/%s/" LAYER_FILES, layers, *name);
        if (path_list_dir(buffer_string(&path), "", &files) == 0 && files)
            return true;
    }
    return false;
}

static bool adopt(Adoption *a, const char *cache, const char *layers) {
    AUTO_FREE char *draft = path_join(layers, DRAFT);
    AUTO_BUFFER Buffer kept = {0};
    int64_t before = a->n_files;

    buffer_printf(&kept, "%s" ADOPTED "%.8s", cache, secret_make_id().text);
    if (!draft || kept.failed)
        return install_task_allocated(a->task, false);
    a->draft = draft;
    if (has_files(layers))
        jtree_put_bool(a->task->result, "hadFiles", true);
    path_remove_tree(draft);

    bool is_copied = package_cache_visit_stored(cache, adopt_file, a);
    int r = is_copied && a->n_files > before ? publish(draft, layers) : 0;
    path_remove_tree(draft);

    bool is_done = a->n_files > before || !jtree_get_bool(a->task->order, "needsFiles");
    if (is_copied && r == 0 && is_done && rename(cache, kept.data) < 0 && errno != ENOENT)
        r = -errno;
    return is_copied && (r == 0 || install_task_fail(a->task, "%s: %s", cache, strerror(-r)));
}

bool adopt_all(InstallTask *t) {
    Adoption a = {t};

    JTREE_FOREACH(move, jtree_member(t->order, "moves", json_type_array))
        if (!adopt(&a, jtree_get_string(move, "from"), jtree_get_string(move, "to")))
            return false;
    return jtree_put_int(t->result, "files", a.n_files);
}
