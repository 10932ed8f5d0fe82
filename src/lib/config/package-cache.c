/* npm keeps no list of the files that it installed, so they are told apart by modification time. */
#include "lib/config/package-cache.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"

/* The longest time that unpacking a package and running its scripts is assumed to take. */
#define INSTALL_SECONDS (2 * MINUTE_SECONDS)
#define NPM_LOCK ".package-lock.json"

static int64_t nanoseconds(const struct stat *st) {
    return st->st_mtim.tv_sec * INT64_C(1000000000) + st->st_mtim.tv_nsec;
}

/* Returns the mtime in nanoseconds, or 0 if the file does not exist. */
static int64_t written_at(const char *dir, const char *name) {
    AUTO_FREE char *path = path_join(dir, name);
    struct stat st;

    return path && lstat(path, &st) == 0 ? nanoseconds(&st) : 0;
}

/* npm creates NPM_LOCK at the end of an install, and npx may rewrite it at any start. */
static int64_t end_of_first_install(const char *node_modules) {
    AUTO_FREE char *path = path_join(node_modules, NPM_LOCK);
    int64_t last = written_at(node_modules, NPM_LOCK);
    struct statx st;

    return path && statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) == 0 &&
                   (st.stx_mask & STATX_BTIME)
               ? MIN(last, st.stx_btime.tv_sec * INT64_C(1000000000) + st.stx_btime.tv_nsec)
               : last;
}

static int64_t last_record_in(const char *site_packages) {
    AUTO_STRV char **names = NULL;
    int64_t last = 0;

    path_list_dir(site_packages, "", &names);
    for (char **name = names; name && *name; name++) {
        AUTO_FREE char *dir =
            MATCHES_ANY(*name, "*.dist-info") ? path_join(site_packages, *name) : NULL;

        /* The files may be hard links to an earlier download, but their directory is new. */
        last = dir ? MAX(last, MAX(written_at(dir, "RECORD"), written_at(dir, "."))) : last;
    }
    return last;
}

/* Returns when the directory's install ended, if the directory shows that; otherwise `above`. */
static int64_t end_of_install(const FTSENT *dir, int64_t above) {
    const FTSENT *parent = dir->fts_parent;

    if (strcmp(dir->fts_name, "site-packages") == 0)
        return last_record_in(dir->fts_path);
    if (dir->fts_level == 0)
        return written_at(dir->fts_path, NPM_LOCK);
    if (!MATCHES_ANY(parent->fts_name, "node_modules", "@*") && parent->fts_level > 0)
        return above;

    /* npx may have updated other packages since. */
    int64_t unpacked = written_at(dir->fts_path, "package.json");
    const FTSENT *top = parent;

    while (top->fts_level > 0)
        top = top->fts_parent;

    AUTO_FREE char *node_modules = strndup(dir->fts_path, top->fts_pathlen);
    int64_t first = node_modules ? end_of_first_install(node_modules) : 0;
    int64_t latest = unpacked + INSTALL_SECONDS * INT64_C(1000000000);

    latest = unpacked <= first ? MIN(latest, first) : latest;
    return unpacked > 0 && (above == 0 || latest < above) ? latest : above;
}

static bool visit_tree(const char *root, const char *name, StoredFileVisit visit, void *userdata) {
    AUTO_FREE char *top = path_join(root, name), *real = top ? realpath(top, NULL) : NULL;
    FTS *walk = real && strcmp(top, real) == 0
                    ? fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL)
                    : NULL;
    bool goes_on = true;

    for (FTSENT *e; walk && goes_on && (e = fts_read(walk));)
        if (e->fts_info == FTS_D && MATCHES_ANY(e->fts_name, "__pycache__", ".cache", ".bin"))
            fts_set(walk, e, FTS_SKIP);
        else if (e->fts_info == FTS_D)
            e->fts_number = end_of_install(e, e->fts_parent->fts_number);
        else if (e->fts_info == FTS_F && nanoseconds(e->fts_statp) > e->fts_parent->fts_number)
            goes_on = visit(userdata, e->fts_path, e->fts_path + strlen(root) + 1);
    if (walk)
        fts_close(walk);
    return goes_on;
}

static bool visit_environments(const char *cache, const char *dir, const char *name,
                               StoredFileVisit visit, void *userdata) {
    AUTO_FREE char *path = path_join(cache, dir);
    AUTO_STRV char **environments = NULL;

    path_list_dir(path ?: "", "", &environments);
    for (char **each = environments; each && *each; each++) {
        AUTO_FREE char *root = path_join(path, *each);

        /* uv keeps unpacked wheels in the same directory. */
        if (root && (strcmp(name, "lib") != 0 || written_at(root, "pyvenv.cfg") > 0) &&
            !visit_tree(root, name, visit, userdata))
            return false;
    }
    return true;
}

bool package_cache_visit_stored(const char *cache, StoredFileVisit visit, void *userdata) {
    AUTO_FREE char *real = realpath(cache, NULL);

    return !real || (visit_environments(real, "npm/_npx", "node_modules", visit, userdata) &&
                     visit_environments(real, "uv/archive-v0", "lib", visit, userdata));
}

static bool stop(void *userdata, const char *path, const char *within) {
    return false;
}

bool package_cache_holds_stored(const char *cache) {
    return !package_cache_visit_stored(cache, stop, NULL);
}
