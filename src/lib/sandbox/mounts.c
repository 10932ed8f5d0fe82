#include "lib/sandbox/mounts.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"
#include "lib/sandbox/name-service.h"
#include "lib/sandbox/system-files.h"

/* bwrap options. Each takes a source, if it has one, and a mount point. */
#define READ_ONLY "--ro-bind"
#define WRITABLE "--bind"
#define LINK "--symlink"
#define EMPTY_DIR "--tmpfs"

typedef struct Mount {
    const char *option;
    char *source, *place;
    size_t order;
} Mount;

typedef struct MountTable {
    const SandboxOrders *orders;
    Buffer mounts; /* of Mount */
    char **hidden; /* real paths */
    bool failed;
} MountTable;

void mounts_write_arguments(Buffer *out, const char *const *arguments) {
    for (; *arguments; arguments++)
        buffer_append(out, (Slice){*arguments, strlen(*arguments) + 1});
}

static size_t mount_table_count(const MountTable *t) {
    return t->mounts.size / sizeof(Mount);
}

static void mount_table_clear(MountTable *t) {
    for (size_t i = 0; i < mount_table_count(t); i++) {
        free(((Mount *)t->mounts.data)[i].source);
        free(((Mount *)t->mounts.data)[i].place);
    }
    buffer_clear(&t->mounts);
    strv_clear(&t->hidden);
}

static void mount_table_fail(MountTable *t, const char *path, const char *why) {
    if (!t->failed)
        fprintf(stderr, "%s: %s\n", path, why);
    t->failed = true;
}

static void mount_table_add(MountTable *t, const char *option, const char *source,
                            const char *place) {
    Mount m = {option, source ? strdup(source) : NULL, place ? strdup(place) : NULL,
               mount_table_count(t)};

    if (m.place && (m.source || !source)) {
        buffer_append(&t->mounts, (Slice){(char *)&m, sizeof m});
        if (!t->mounts.failed)
            return;
    }
    free(m.source);
    free(m.place);
    mount_table_fail(t, "the sandbox", strerror(ENOMEM));
}

static void mount_table_find_hidden(MountTable *t) {
    glob_t found = {0};

    for (char **pattern = t->orders->hidden; pattern && *pattern; pattern++)
        if (glob(*pattern, GLOB_NOSORT | (found.gl_pathc > 0 ? GLOB_APPEND : 0), NULL, &found) ==
            GLOB_NOSPACE)
            mount_table_fail(t, *pattern, strerror(ENOMEM));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *real = realpath(found.gl_pathv[i], NULL);

        if (real ? strv_push(&t->hidden, slice_of(real)) < 0 : errno == ENOMEM)
            mount_table_fail(t, found.gl_pathv[i], strerror(ENOMEM));
    }
    globfree(&found);
}

static bool is_below_another(const char *path, char *const *others) {
    for (; others && *others; others++)
        if (strcmp(path, *others) != 0 && path_is_within(path, *others))
            return true;
    return false;
}

/* Bind-mounts a real path, and masks the hidden paths within it. */
static void mount_table_bind(MountTable *t, const char *option, const char *real,
                             const char *place) {
    mount_table_add(t, option, real, place);
    for (char **hidden = t->hidden; hidden && *hidden; hidden++) {
        if (!path_is_within(*hidden, real) || is_below_another(*hidden, t->hidden))
            continue;

        const char *rest = *hidden + strlen(real);
        AUTO_FREE char *covered = path_join(place, rest + (*rest == '/'));
        if (path_is_dir(*hidden))
            mount_table_add(t, EMPTY_DIR, NULL, covered);
        else
            mount_table_add(t, READ_ONLY, "/dev/null", covered);
    }
}

static bool mount_table_is_opened(const MountTable *t, const char *path) {
    return path_is_within_any(path, t->orders->read) || path_is_within_any(path, t->orders->write);
}

/* A symlink costs less than a mount. */
static void mount_table_add_system_path(MountTable *t, const char *path) {
    AUTO_FREE char *real = mount_table_is_opened(t, path) ? NULL : realpath(path, NULL);

    if (real && strcmp(real, path) != 0 && path_is_within(real, "/usr"))
        mount_table_add(t, LINK, real, path);
    else if (real)
        mount_table_bind(t, READ_ONLY, real, path);
}

static bool mount_table_replaces(const MountTable *t, const char *path) {
    return sandbox_has_egress(t->orders) && path_is_within(path, "/etc") &&
           strv_contains(name_service_files, basename(path));
}

/* If /etc is opened, the file may be a symlink, and the mount must go on its target. */
static void mount_table_add_name_service(MountTable *t) {
    AUTO_FREE char *dir = path_join(t->orders->scratch, SCRATCH_ETC);

    for (char *const *name = name_service_files; *name; name++) {
        AUTO_FREE char *source = dir ? path_join(dir, *name) : NULL,
                       *path = path_join("/etc", *name),
                       *real =
                           path && mount_table_is_opened(t, "/etc") ? realpath(path, NULL) : NULL;

        if (!source || !path)
            mount_table_fail(t, "the sandbox", strerror(ENOMEM));
        else if (real || !mount_table_is_opened(t, "/etc"))
            mount_table_add(t, READ_ONLY, source, real ?: path);
    }
}

static void mount_table_add_trust(MountTable *t) {
    AUTO_FREE char *bundle = path_join(t->orders->scratch, SCRATCH_TRUST "/" TRUST_BUNDLE),
                   *real = realpath(SYSTEM_BUNDLE, NULL);

    if (bundle && real)
        mount_table_add(t, READ_ONLY, bundle, real);
}

static void mount_table_add_system(MountTable *t) {
    for (char *const *dir = system_dirs; *dir; dir++)
        mount_table_add_system_path(t, *dir);
    for (char *const *pattern = system_settings; *pattern; pattern++) {
        glob_t found = {0};

        glob(*pattern, GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (!mount_table_replaces(t, found.gl_pathv[i]))
                mount_table_add_system_path(t, found.gl_pathv[i]);
        globfree(&found);
    }
}

/*
 * Returns true if `path` is in a writable directory but resolves outside it, as it would after a
 * server planted a symlink.
 */
static bool leads_out(const char *path, const char *real, char *const *writable) {
    for (; writable && *writable; writable++) {
        AUTO_FREE char *dir = path_is_within(path, *writable) ? realpath(*writable, NULL) : NULL;

        if (dir && !path_is_within(real, dir))
            return true;
    }
    return false;
}

/* Returns where a real path appears through an opened directory, or NULL if it is not within it. */
static char *place_through(const char *dir, const char *real) {
    AUTO_FREE char *source = realpath(dir, NULL);

    if (!source || !path_is_within(real, source))
        return NULL;

    const char *rest = real + strlen(source);
    return *rest ? path_join(dir, rest + (*rest == '/')) : strdup(dir);
}

/* Symlinks within an opened directory stay symlinks, so the mount must go on their target. */
static char *place_of(const MountTable *t, const char *path, const char *real) {
    char *const *lists[] = {t->orders->read, t->orders->write};
    const char *outer = NULL;

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *other = lists[i]; other && *other; other++)
            if (strcmp(path, *other) != 0 && sandbox_shows(path, (char *[]){*other, NULL}) &&
                (!outer || strlen(*other) > strlen(outer)))
                outer = *other;
    return outer ? place_through(outer, real) ?: strdup(real) : strdup(path);
}

static void mount_table_open(MountTable *t, const char *option, char *const *paths) {
    for (char *const *path = paths; path && *path; path++) {
        AUTO_FREE char *real = realpath(*path, NULL),
                       *place = real ? place_of(t, *path, real) : NULL;

        if (!place)
            mount_table_fail(t, *path, strerror(errno));
        else if (path_is_within_any(real, t->hidden))
            mount_table_fail(t, *path, "it is part of the relay's configuration or state");
        else if (leads_out(*path, real, t->orders->write))
            mount_table_fail(t, *path, "it is a link out of a folder that the server can write");
        else
            mount_table_bind(t, option, real, place);
    }
}

static bool mount_table_protects(const MountTable *t, const char *writable, const char *real) {
    for (char **path = t->orders->read; *path; path++) {
        AUTO_FREE char *other = realpath(*path, NULL),
                       *place = other ? place_through(writable, other) : NULL;

        if (place && path_is_within(real, other))
            return true;
    }
    return false;
}

/* The parent directories become mount points too, since a mount point cannot be renamed. */
static void mount_table_protect(MountTable *t, const char *writable, const char *path) {
    AUTO_FREE char *real = realpath(path, NULL),
                   *place = real ? place_through(writable, real) : NULL;

    if (!place)
        return;
    mount_table_bind(t, READ_ONLY, real, place);
    for (char *slash;
         (slash = strrchr(place, '/')) && (size_t)(slash - place) > strlen(writable);) {
        *slash = '\0';
        *strrchr(real, '/') = '\0';
        mount_table_bind(t, mount_table_protects(t, writable, real) ? READ_ONLY : WRITABLE, real,
                         place);
    }
}

/* A directory sorts before its contents. */
static int compare_mounts(const void *first, const void *second) {
    const Mount *a = first, *b = second;

    return (int)strlen(a->place) - (int)strlen(b->place) ?: (int)a->order - (int)b->order;
}

bool mounts_write(const SandboxOrders *orders, Buffer *mounts, Buffer *seals) {
    CLEANUP(mount_table_clear) MountTable t = {.orders = orders};
    AUTO_FREE char *tmp = path_join(orders->scratch, SCRATCH_TMP);

    if (!tmp)
        return false;
    mount_table_find_hidden(&t);
    mount_table_add_system(&t);
    mount_table_add(&t, WRITABLE, tmp, "/tmp");
    mount_table_open(&t, READ_ONLY, orders->read);
    mount_table_open(&t, WRITABLE, orders->write);
    for (char **writable = orders->write; writable && *writable; writable++)
        for (char **path = orders->read; path && *path; path++)
            mount_table_protect(&t, *writable, *path);
    for (char **own = orders->own; own && *own; own++)
        mount_table_add(&t, WRITABLE, *own, *own);
    for (char **own = orders->own_elsewhere; own && own[0] && own[1]; own += 2)
        mount_table_add(&t, WRITABLE, own[0], own[1]);
    if (sandbox_has_egress(orders))
        mount_table_add_name_service(&t);
    if (orders->secrets)
        mount_table_add_trust(&t);
    if (t.failed)
        return false;

    Mount *all = (Mount *)t.mounts.data;
    qsort(all, mount_table_count(&t), sizeof *all, compare_mounts);
    for (const Mount *m = all; m < all + mount_table_count(&t); m++)
        if (m->source) {
            MOUNT_ARGUMENTS(mounts, m->option, m->source, m->place);
        } else {
            MOUNT_ARGUMENTS(mounts, m->option, m->place);
            MOUNT_ARGUMENTS(seals, "--remount-ro", m->place);
        }
    if (!strv_contains(orders->write, "/"))
        MOUNT_ARGUMENTS(seals, "--remount-ro", "/");
    return true;
}
