/* A server controls everything in a layer, so no symlink is followed. */
#include "keeper/layer-merge.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"

/* Below this depth, two directories of the same name are not merged. */
#define DEPTH_MAX 64
#define TOLD_MAX 10

typedef struct LayerMerge {
    char *aside;
    unsigned n_set_aside;
    int error;
} LayerMerge;

/* The entry `name` of the directory `dir`. `path` is its path within the package. */
typedef struct LayerFile {
    int dir;
    const char *name, *path;
    unsigned depth;
} LayerFile;

static void note(LayerMerge *m, bool succeeded) {
    m->error = m->error ?: succeeded ? 0 : errno ?: EIO;
}

static int open_dir(int above, const char *name) {
    return openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool look_at(int dir, const char *name, struct stat *st) {
    return fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0;
}

static int is_no_dot(const struct dirent *d) {
    return !MATCHES_ANY(d->d_name, ".", "..");
}

/* `other` is the corresponding directory in the tree that is being compared. */
typedef void (*LayerVisitor)(LayerMerge *m, const LayerFile *item, int other);

/* Reads all the names first, since the visitor may rename or remove entries. */
static void visit_all(LayerMerge *m, const LayerFile *within, int other, LayerVisitor visit) {
    AUTO_FREE struct dirent **entries = NULL;
    int n = scandirat(within->dir, ".", &entries, is_no_dot, NULL);

    note(m, n >= 0);
    for (int i = 0; i < n; i++) {
        AUTO_FREE char *path = path_join(within->path, entries[i]->d_name);

        note(m, path);
        if (m->error == 0)
            visit(m, &(LayerFile){within->dir, entries[i]->d_name, path, within->depth + 1}, other);
        free(entries[i]);
    }
}

static const char WRITTEN_TWICE[] = "has been written in two places";

/*
 * The path is flattened into one file name, so a symlink that was set aside cannot redirect a later
 * move. Code replaces an earlier copy, since a server may write it again at each start.
 */
static void set_aside(LayerMerge *m, const LayerFile *item, const char *why) {
    AUTO_BUFFER Buffer name = {0};
    Slice path = slice_of(item->path);
    int r = path_make_dirs(m->aside);

    buffer_printf(&name, "%s/", m->aside);
    for (path = slice_skip(path, path.size - MIN(path.size, 200)); path.size > 0;) {
        char c = slice_take(&path, 1).data[0];

        buffer_append_char(&name, c == '/' ? '%' : c);
    }
    if (why != WRITTEN_TWICE && !name.failed)
        path_remove_tree(name.data);
    errno = -r;
    for (size_t n = 1, size = name.size; r == 0 && !name.failed; n++) {
        if (renameat2(item->dir, item->name, AT_FDCWD, name.data, RENAME_NOREPLACE) == 0) {
            if (m->n_set_aside++ < TOLD_MAX)
                fprintf(stderr, "layer: %s %s, and is moved to %s\n", item->path, why, name.data);
            return;
        }
        r = errno == EEXIST ? 0 : -errno;
        name.size = size;
        buffer_printf(&name, ".%zu", n);
    }
    note(m, false);
}

static bool is_whiteout(const struct stat *st) {
    return S_ISCHR(st->st_mode) && st->st_rdev == 0;
}

static bool is_later(const struct timespec *a, const struct timespec *b) {
    return a->tv_sec != b->tv_sec ? a->tv_sec > b->tv_sec : a->tv_nsec > b->tv_nsec;
}

/* Of two files with the same name, the newer one stays. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void merge(LayerMerge *m, const LayerFile *item, int into) {
    struct stat own, rival;

    if (!look_at(item->dir, item->name, &own) || is_whiteout(&own))
        return;
    if (look_at(into, item->name, &rival) && !is_whiteout(&rival)) {
        if (S_ISDIR(own.st_mode) && S_ISDIR(rival.st_mode) && item->depth < DEPTH_MAX) {
            AUTO_CLOSE int from = open_dir(item->dir, item->name), to = open_dir(into, item->name);

            visit_all(m, &(LayerFile){from, NULL, item->path, item->depth}, to, merge);
            return;
        }
        if (!is_later(&own.st_mtim, &rival.st_mtim)) {
            set_aside(m, item, WRITTEN_TWICE);
            return;
        }
        set_aside(m, &(LayerFile){into, item->name, item->path}, WRITTEN_TWICE);
    } else
        unlinkat(into, item->name, 0);
    note(m, m->error == 0 && renameat(item->dir, item->name, into, item->name) == 0);
}

static bool is_code(const char *name) {
    return MATCHES_ANY(name, "*.[jt]s", "*.[cm][jt]s", "*.[jt]sx", "*.node", "*.wasm", "*.py",
                       "*.pyc", "*.so", "*.so.*", "*.sh", "package.json", "pyvenv.cfg");
}

/* Returns true for a new file in a package's directory that Node or Python would load first. */
static bool would_be_run(const LayerFile *item) {
    return MATCHES_ANY(item->name, "node_modules", "package.json", "__pycache__", "*.pyc", "*.pth",
                       "*._pth", "sitecustomize*", "usercustomize*") ||
           MATCHES_ANY(item->path, "bin/*", "*node_modules/.bin/*");
}

static bool hides_code(const LayerFile *item, const struct stat *own, const struct stat *shipped) {
    /* Some packages mark every file executable, so that counts only for names with no extension. */
    return !S_ISREG(own->st_mode) || !S_ISREG(shipped->st_mode) || is_code(item->name) ||
           would_be_run(item) || ((shipped->st_mode & S_IXUSR) && !strchr(item->name, '.'));
}

/* NOLINTNEXTLINE(misc-no-recursion): the package's depth bounds it. */
static void uncover(LayerMerge *m, const LayerFile *item, int package) {
    struct stat own, shipped;

    if (!look_at(item->dir, item->name, &own))
        return;
    if (is_whiteout(&own)) {
        note(m, unlinkat(item->dir, item->name, 0) == 0);
    } else if (!look_at(package, item->name, &shipped)) {
        if (would_be_run(item))
            set_aside(m, item, "would decide what code is run");
    } else if (S_ISDIR(own.st_mode) && S_ISDIR(shipped.st_mode)) {
        AUTO_CLOSE int upper = open_dir(item->dir, item->name),
                       lower = open_dir(package, item->name);

        /* A directory that was removed and recreated is opaque, and hides the package's files. */
        fremovexattr(upper, "user.overlay.opaque");
        fchmod(upper, shipped.st_mode & ACCESSPERMS);
        visit_all(m, &(LayerFile){upper, NULL, item->path, item->depth}, lower, uncover);
        unlinkat(item->dir, item->name, AT_REMOVEDIR);
    } else if (hides_code(item, &own, &shipped))
        set_aside(m, item, "would hide the package's own");
}

static int is_python(const struct dirent *d) {
    return MATCHES_ANY(d->d_name, "python3.*");
}

/* Renames lib/python3.X to match the package, since a virtual environment has it in its paths. */
static void follow_python(LayerMerge *m, int upper, int package) {
    AUTO_CLOSE int own = open_dir(upper, "lib");
    AUTO_FREE struct dirent **present = NULL, **written = NULL;
    int n_present = own < 0 ? 0 : scandirat(package, "lib", &present, is_python, NULL);
    int n_written = n_present == 1 ? scandirat(own, ".", &written, is_python, NULL) : 0;

    if (n_written == 1)
        note(m, renameat(own, written[0]->d_name, own, present[0]->d_name) == 0);
    while (n_present > 0)
        free(present[--n_present]);
    while (n_written > 0)
        free(written[--n_written]);
}

static void merge_layer(LayerMerge *m, const char *layer, int upper, int package) {
    AUTO_FREE char *files = path_join(layer, LAYER_FILES);
    AUTO_CLOSE int from = files ? open_dir(AT_FDCWD, files) : -1;

    note(m, from >= 0 || errno == ENOENT);
    if (from >= 0) {
        follow_python(m, from, package);
        visit_all(m, &(LayerFile){from, NULL, ""}, upper, merge);
    }
    if (m->error == 0)
        path_remove_tree(layer);
}

bool layer_merge(int package, int upper, char *const *layers) {
    AUTO_FREE char *above = path_dir_of(layers[0]),
                   *aside = above ? path_join(above, LAYER_SET_ASIDE) : NULL;
    LayerMerge m = {aside};

    note(&m, aside && fchmod(upper, S_IRWXU) == 0);
    follow_python(&m, upper, package);
    for (char *const *other = layers + 1; *other && m.error == 0; other++)
        merge_layer(&m, *other, upper, package);
    visit_all(&m, &(LayerFile){upper, NULL, ""}, package, uncover);
    if (m.n_set_aside > TOLD_MAX)
        fprintf(stderr, "layer: %u more are moved there\n", m.n_set_aside - TOLD_MAX);
    if (m.error != 0)
        fprintf(stderr, "%s: %s\n", layers[0], strerror(m.error));
    return m.error == 0;
}
