#include "lib/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"

char *path_join(const char *dir, const char *path) {
    char *joined;

    if (!dir || !*dir || path[0] == '/')
        return strdup(path);
    return asprintf(&joined, "%s%s%s", dir, dir[strlen(dir) - 1] == '/' ? "" : "/", path) < 0
               ? NULL
               : joined;
}

char *path_dir_of(const char *file) {
    AUTO_FREE char *copy = strdup(file);

    return copy ? realpath(dirname(copy), NULL) : NULL;
}

static int try_executable(const char *cwd, const char *dir, const char *name, char **found) {
    AUTO_FREE char *relative = path_join(dir, name);
    AUTO_FREE char *path = relative ? path_join(cwd, relative) : NULL;
    struct stat st;

    if (!path)
        return -ENOMEM;
    if (stat(path, &st) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode) || access(path, X_OK) < 0)
        return -EACCES;
    *found = TAKE_PTR(path);
    return 0;
}

int path_find_command(const char *command, const char *search_path, const char *cwd, char **found) {
    Slice rest = slice_of(search_path ? search_path : PATH_DEFAULT), entry;
    int error = -ENOENT;

    if (strchr(command, '/'))
        return try_executable(cwd, NULL, command, found);

    for (bool more = *command; more;) {
        more = slice_split(&rest, ':', &entry);

        AUTO_FREE char *dir = slice_dup(entry);
        int r = dir ? try_executable(cwd, dir, command, found) : -ENOMEM;
        if (r == 0 || r == -ENOMEM)
            return r;
        /* A directory that we cannot search says nothing about the command. */
        if (r == -EACCES && access(dir, X_OK) == 0)
            error = r;
    }
    return error;
}

int path_find_program(const char *name, char **found) {
    static const char *const dirs[] = {"", "../libexec/" PACKAGE_NAME, PKGLIBEXECDIR};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *own_dir = self ? dirname(self) : PKGLIBEXECDIR;

    for (size_t i = 0; i < ELEMENTSOF(dirs); i++)
        if (try_executable(own_dir, dirs[i], name, found) == 0)
            return 0;
    return log_errno(-ENOENT, "cannot find %s in %s or " PKGLIBEXECDIR, name, own_dir);
}

int path_list_dir(const char *dir, const char *suffix, char ***names) {
    AUTO_FREE struct dirent **entries = NULL;
    AUTO_STRV char **list = NULL;
    int n = scandir(dir, &entries, NULL, alphasort), r = 0;

    if (n < 0)
        return -errno;
    if (n > 0 && !(list = calloc((size_t)n + 1, sizeof *list)))
        r = -ENOMEM;
    for (int i = 0, n_kept = 0; i < n; i++) {
        Slice name = slice_of(entries[i]->d_name);
        Slice stem = slice_take(&name, name.size - MIN(name.size, strlen(suffix)));

        if (r == 0 && stem.data[0] != '.' && slice_is(name, suffix) &&
            !(list[n_kept++] = slice_dup(stem)))
            r = -ENOMEM;
        free(entries[i]);
    }
    if (r == 0)
        *names = list && *list ? TAKE_PTR(list) : NULL;
    return r;
}

static int open_dir(const char *path, const struct stat *st, int type, struct FTW *walk) {
    if (S_ISDIR(st->st_mode) && type != FTW_NS && (st->st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, S_IRWXU);
    /* nftw() has skipped this unreadable directory, and there may be more such below it. */
    if (type == FTW_DNR && access(path, R_OK | X_OK) == 0 && (st->st_mode & S_IRWXU) != S_IRWXU)
        nftw(path, open_dir, 8, FTW_PHYS | FTW_MOUNT);
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk) {
    remove(path);
    return 0;
}

void path_remove_tree(const char *path) {
    nftw(path, open_dir, 8, FTW_PHYS | FTW_MOUNT);
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

int path_replace_file(const char *path, Slice content) {
    return path_replace_file_with_mode(path, content, 0600);
}

int path_replace_file_with_mode(const char *path, Slice content, mode_t mode) {
    AUTO_FREE char *dir = path_dir_of(path);
    AUTO_BUFFER Buffer temporary = {0};

    buffer_printf(&temporary, "%s.XXXXXX", path);
    if (temporary.failed || !dir)
        return -ENOMEM;

    AUTO_CLOSE int fd = mkostemp(temporary.data, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    ssize_t size = write(fd, content.data, content.size);
    int r = size >= 0 && (size_t)size < content.size ? -ENOSPC : 0;
    if (r == 0 &&
        (size < 0 || fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary.data, path) < 0))
        r = -errno;
    if (r < 0) {
        unlink(temporary.data);
        return r;
    }

    AUTO_CLOSE int parent = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return parent < 0 || fsync(parent) < 0 ? -errno : 0;
}

bool path_is_dir(const char *path) {
    struct stat st;

    return path && stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

bool path_is_within(const char *path, const char *dir) {
    size_t size = strlen(dir);

    return size > 0 && strncmp(path, dir, size) == 0 &&
           (path[size] == '\0' || path[size] == '/' || dir[size - 1] == '/');
}

bool path_is_within_any(const char *path, char *const *dirs) {
    for (; dirs && *dirs; dirs++)
        if (path_is_within(path, *dirs))
            return true;
    return false;
}

int path_make_dirs(const char *path) {
    AUTO_FREE char *copy = strdup(path);

    if (!copy)
        return -ENOMEM;
    for (char *slash = copy; !path_is_dir(path);) {
        if ((slash = strchr(slash + 1, '/')))
            *slash = '\0';
        if (!path_is_dir(copy) && mkdir(copy, 0700) < 0 && (errno != EEXIST || !slash))
            return -errno;
        if (!slash)
            break;
        *slash = '/';
    }
    return 0;
}

char *path_normalize(const char *path) {
    char *result = calloc(1, strlen(path) + 2), *end = result;

    for (Slice rest = slice_of(path), name; result && rest.size > 0;) {
        slice_split(&rest, '/', &name);
        if (slice_is(name, "..")) {
            end = memrchr(result, '/', (size_t)(end - result)) ?: result;
        } else if (name.size > 0 && !slice_is(name, ".")) {
            *end++ = '/';
            slice_keep(&end, name);
        }
    }
    if (result && end == result)
        *end++ = '/';
    if (result)
        *end = '\0';
    return result;
}

char *path_resolve(const char *path) {
    AUTO_FREE char *here = realpath(".", NULL), *whole = here ? path_join(here, path) : NULL;
    AUTO_FREE char *above = whole ? path_normalize(whole) : NULL,
                   *rest = above ? strdup(above) : NULL, *real = NULL;

    while (rest && !(real = realpath(*above ? above : "/", NULL)) && *above)
        *strrchr(above, '/') = '\0';
    if (!real || !rest[strlen(above)])
        return TAKE_PTR(real);
    return path_join(real, rest + strlen(above) + 1);
}
