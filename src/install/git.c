#include "install/git.h"

#include <stdio.h>

#include "install/step.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"

/* A git package, split into its prefix, its URL, and the revision and subdirectory after that. */
typedef struct GitPlace {
    Slice before, after;
    Buffer url;
} GitPlace;

static void place_clear(GitPlace *p) {
    buffer_clear(&p->url);
}

static void split_npm(const char *package, GitPlace *p) {
    Slice url = {package, strcspn(package, "#")}, host;

    p->after = slice_of(package + url.size);
    if (slice_eat(&url, SLICE("git+")) || MATCHES_ANY(package, "*://*", "git@*")) {
        buffer_append(&p->url, url);
        return;
    }
    if (!memchr(url.data, ':', url.size) || !slice_split(&url, ':', &host))
        host = SLICE("github");
    buffer_printf(&p->url, "https://%.*s.%s/%.*s", SLICE_ARGS(host),
                  slice_is(host, "bitbucket") ? "org" : "com", SLICE_ARGS(url));
}

static void split_pypi(const char *package, GitPlace *p) {
    const char *url = strstr(package, "git+") + strlen("git+"), *host = strstr(url, "://");
    const char *path = host ? strchrnul(host + 3, '/') : url, *end = path + strcspn(path, "@#");

    p->before = (Slice){package, (size_t)(url - package) - strlen("git+")};
    p->after = slice_of(end);
    buffer_append(&p->url, (Slice){url, (size_t)(end - url)});
}

static bool copy(InstallTask *t, const char *package, size_t number, Buffer *local) {
    CLEANUP(place_clear) GitPlace place = {0};
    char dir[64];

    (t->spec.ecosystem == ECOSYSTEM_NPM ? split_npm : split_pypi)(package, &place);
    snprintf(dir, sizeof dir, SANDBOX_PACKAGE "/" SOURCES_DIR "/%zu.git", number);
    buffer_printf(local, "%.*sgit+file://%s%.*s", SLICE_ARGS(place.before), dir,
                  SLICE_ARGS(place.after));

    Slice path = buffer_slice(&place.url);
    if (!install_task_allocated(t, !place.url.failed) ||
        (slice_eat(&path, SLICE("file://")) &&
         !install_task_allocated(t, strv_push(&t->read, path) == 0)))
        return false;

    return step_run(t, &(InstallStep){"fetching from git",
                                      (char *[]){"git", "clone", "--quiet", "--bare", "--",
                                                 place.url.data, dir, NULL}}) &&
           /* The remote's URL may hold credentials. */
           step_run(
               t, &(InstallStep){"fetching from git", (char *[]){"git", "--git-dir", dir, "remote",
                                                                 "remove", "origin", NULL}});
}

static const char *package_at(const InstallTask *t, size_t i) {
    return i == 0 ? t->spec.package : t->spec.others ? t->spec.others[i - 1] : NULL;
}

bool git_is_needed(const InstallTask *t) {
    for (size_t i = 0; package_at(t, i); i++)
        if (package_is_in_git(t->spec.ecosystem, package_at(t, i)))
            return true;
    return false;
}

bool git_localize(InstallTask *t, const char *version, char ***packages) {
    for (size_t i = 0; package_at(t, i); i++) {
        const char *package = package_at(t, i);
        AUTO_BUFFER Buffer local = {0};

        if (!package_is_in_git(t->spec.ecosystem, package))
            buffer_printf(&local, "%s%s", package, i == 0 ? version : "");
        else if (!copy(t, package, i, &local))
            return false;
        if (!install_task_allocated(t, !local.failed &&
                                           strv_push(packages, buffer_slice(&local)) == 0))
            return false;
    }
    return true;
}
