#include "lib/sandbox/mounts.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"
#include "lib/sandbox/name-service.h"
#include "lib/sandbox/system-files.h"

/* Each is an option of bwrap, which takes a source, if there is one, and a place. */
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

static size_t view_count(const MountTable *v) {
    return v->mounts.size / sizeof(Mount);
}

static void view_clear(MountTable *v) {
    for (size_t i = 0; i < view_count(v); i++) {
        free(((Mount *)v->mounts.data)[i].source);
        free(((Mount *)v->mounts.data)[i].place);
    }
    buffer_clear(&v->mounts);
    strv_clear(&v->hidden);
}

static void view_fail(MountTable *v, const char *path, const char *why) {
    if (!v->failed)
        fprintf(stderr, "%s: %s\n", path, why);
    v->failed = true;
}

static void view_add(MountTable *v, const char *option, const char *source, const char *place) {
    Mount m = {option, source ? strdup(source) : NULL, place ? strdup(place) : NULL, view_count(v)};

    if (m.place && (m.source || !source)) {
        buffer_append(&v->mounts, (Slice){(char *)&m, sizeof m});
        if (!v->mounts.failed)
            return;
    }
    free(m.source);
    free(m.place);
    view_fail(v, "the sandbox", strerror(ENOMEM));
}

static void view_find_hidden(MountTable *v) {
    glob_t found = {0};

    for (char **pattern = v->orders->hidden; pattern && *pattern; pattern++)
        if (glob(*pattern, GLOB_NOSORT | (found.gl_pathc > 0 ? GLOB_APPEND : 0), NULL, &found) ==
            GLOB_NOSPACE)
            view_fail(v, *pattern, strerror(ENOMEM));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_FREE char *real = realpath(found.gl_pathv[i], NULL);

        if (real ? strv_push(&v->hidden, slice_of(real)) < 0 : errno == ENOMEM)
            view_fail(v, found.gl_pathv[i], strerror(ENOMEM));
    }
    globfree(&found);
}

static bool is_below_another(const char *path, char *const *others) {
    for (; others && *others; others++)
        if (strcmp(path, *others) != 0 && path_is_within(path, *others))
            return true;
    return false;
}

/* Binds a real path, and covers what is hidden within it. */
static void view_bind(MountTable *v, const char *option, const char *real, const char *place) {
    view_add(v, option, real, place);
    for (char **hidden = v->hidden; hidden && *hidden; hidden++) {
        if (!path_is_within(*hidden, real) || is_below_another(*hidden, v->hidden))
            continue;

        const char *rest = *hidden + strlen(real);
        AUTO_FREE char *covered = path_join(place, rest + (*rest == '/'));
        if (path_is_dir(*hidden))
            view_add(v, EMPTY_DIR, NULL, covered);
        else
            view_add(v, READ_ONLY, "/dev/null", covered);
    }
}

static bool view_is_opened(const MountTable *v, const char *path) {
    return path_is_within_any(path, v->orders->read) || path_is_within_any(path, v->orders->write);
}

/* A link costs less than a mount. */
static void view_add_system_path(MountTable *v, const char *path) {
    AUTO_FREE char *real = view_is_opened(v, path) ? NULL : realpath(path, NULL);

    if (real && strcmp(real, path) != 0 && path_is_within(real, "/usr"))
        view_add(v, LINK, real, path);
    else if (real)
        view_bind(v, READ_ONLY, real, path);
}

static bool view_replaces(const MountTable *v, const char *path) {
    return sandbox_has_egress(v->orders) && path_is_within(path, "/etc") &&
           strv_contains(name_service_files, basename(path));
}

/* Within an opened /etc, the file may be a link, and a mount goes where that leads. */
static void view_add_name_service(MountTable *v) {
    AUTO_FREE char *dir = path_join(v->orders->scratch, SCRATCH_ETC);

    for (char *const *name = name_service_files; *name; name++) {
        AUTO_FREE char *source = dir ? path_join(dir, *name) : NULL,
                       *path = path_join("/etc", *name),
                       *real = path && view_is_opened(v, "/etc") ? realpath(path, NULL) : NULL;

        if (!source || !path)
            view_fail(v, "the sandbox", strerror(ENOMEM));
        else if (real || !view_is_opened(v, "/etc"))
            view_add(v, READ_ONLY, source, real ?: path);
    }
}

static void view_add_trust(MountTable *v) {
    AUTO_FREE char *bundle = path_join(v->orders->scratch, SCRATCH_TRUST "/" TRUST_BUNDLE),
                   *real = realpath(SYSTEM_BUNDLE, NULL);

    if (bundle && real)
        view_add(v, READ_ONLY, bundle, real);
}

static void view_add_system(MountTable *v) {
    for (char *const *dir = system_dirs; *dir; dir++)
        view_add_system_path(v, *dir);
    for (char *const *pattern = system_settings; *pattern; pattern++) {
        glob_t found = {0};

        glob(*pattern, GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (!view_replaces(v, found.gl_pathv[i]))
                view_add_system_path(v, found.gl_pathv[i]);
        globfree(&found);
    }
}

/* Whether a server that writes to one of those folders may have made the path lead out of it. */
static bool leads_out(const char *path, const char *real, char *const *writable) {
    for (; writable && *writable; writable++) {
        AUTO_FREE char *dir = path_is_within(path, *writable) ? realpath(*writable, NULL) : NULL;

        if (dir && !path_is_within(real, dir))
            return true;
    }
    return false;
}

/* Where a real path is seen through an opened folder, or NULL if it is not within that. */
static char *place_through(const char *dir, const char *real) {
    AUTO_FREE char *source = realpath(dir, NULL);

    if (!source || !path_is_within(real, source))
        return NULL;

    const char *rest = real + strlen(source);
    return *rest ? path_join(dir, rest + (*rest == '/')) : strdup(dir);
}

/* The links within an opened folder stay links, so a mount goes where they lead. */
static char *place_of(const MountTable *v, const char *path, const char *real) {
    char *const *lists[] = {v->orders->read, v->orders->write};
    const char *outer = NULL;

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *other = lists[i]; other && *other; other++)
            if (strcmp(path, *other) != 0 && sandbox_shows(path, (char *[]){*other, NULL}) &&
                (!outer || strlen(*other) > strlen(outer)))
                outer = *other;
    return outer ? place_through(outer, real) ?: strdup(real) : strdup(path);
}

static void view_open(MountTable *v, const char *option, char *const *paths) {
    for (char *const *path = paths; path && *path; path++) {
        AUTO_FREE char *real = realpath(*path, NULL),
                       *place = real ? place_of(v, *path, real) : NULL;

        if (!place)
            view_fail(v, *path, strerror(errno));
        else if (path_is_within_any(real, v->hidden))
            view_fail(v, *path, "it is part of the relay's configuration or state");
        else if (leads_out(*path, real, v->orders->write))
            view_fail(v, *path, "it is a link out of a folder that the server can write");
        else
            view_bind(v, option, real, place);
    }
}

static bool view_protects(const MountTable *v, const char *writable, const char *real) {
    for (char **path = v->orders->read; *path; path++) {
        AUTO_FREE char *other = realpath(*path, NULL),
                       *place = other ? place_through(writable, other) : NULL;

        if (place && path_is_within(real, other))
            return true;
    }
    return false;
}

/* The folders on the way become mounts too, since those cannot be renamed. */
static void view_protect(MountTable *v, const char *writable, const char *path) {
    AUTO_FREE char *real = realpath(path, NULL),
                   *place = real ? place_through(writable, real) : NULL;

    if (!place)
        return;
    view_bind(v, READ_ONLY, real, place);
    for (char *slash;
         (slash = strrchr(place, '/')) && (size_t)(slash - place) > strlen(writable);) {
        *slash = '\0';
        *strrchr(real, '/') = '\0';
        view_bind(v, view_protects(v, writable, real) ? READ_ONLY : WRITABLE, real, place);
    }
}

/* A folder comes before what is in it. */
static int compare_mounts(const void *first, const void *second) {
    const Mount *a = first, *b = second;

    return (int)strlen(a->place) - (int)strlen(b->place) ?: (int)a->order - (int)b->order;
}

bool mounts_write(const SandboxOrders *orders, Buffer *mounts, Buffer *seals) {
    CLEANUP(view_clear) MountTable v = {.orders = orders};
    AUTO_FREE char *tmp = path_join(orders->scratch, SCRATCH_TMP);

    if (!tmp)
        return false;
    view_find_hidden(&v);
    view_add_system(&v);
    view_add(&v, WRITABLE, tmp, "/tmp");
    view_open(&v, READ_ONLY, orders->read);
    view_open(&v, WRITABLE, orders->write);
    for (char **writable = orders->write; writable && *writable; writable++)
        for (char **path = orders->read; path && *path; path++)
            view_protect(&v, *writable, *path);
    for (char **own = orders->own; own && *own; own++)
        view_add(&v, WRITABLE, *own, *own);
    if (sandbox_has_egress(orders))
        view_add_name_service(&v);
    if (orders->secrets)
        view_add_trust(&v);
    if (v.failed)
        return false;

    Mount *all = (Mount *)v.mounts.data;
    qsort(all, view_count(&v), sizeof *all, compare_mounts);
    for (const Mount *m = all; m < all + view_count(&v); m++)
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
