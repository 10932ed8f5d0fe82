#include "lib/base/strv.h"

#include <errno.h>
#include <fnmatch.h>

size_t strv_length(char *const *strv) {
    size_t n = 0;

    while (strv && strv[n])
        n++;
    return n;
}

int strv_push(char ***strv, Slice string) {
    size_t n = strv_length(*strv);
    char **grown = reallocarray(*strv, n + 2, sizeof *grown);

    if (!grown)
        return -ENOMEM;
    *strv = grown;
    grown[n] = slice_dup(string);
    grown[n + 1] = NULL;
    return grown[n] ? 0 : -ENOMEM;
}

int strv_extend(char ***strv, char *const *more) {
    for (; more && *more; more++)
        if (strv_push(strv, slice_of(*more)) < 0)
            return -ENOMEM;
    return 0;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(char **strv) {
    if (strv)
        qsort(strv, strv_length(strv), sizeof *strv, compare_strings);
}

void strv_clear(char ***strv) {
    for (char **string = *strv; string && *string; string++)
        free(*string);
    free(TAKE_PTR(*strv));
}

static ssize_t env_find(char *const *env, Slice name) {
    for (ssize_t i = 0; env && env[i]; i++)
        if (strncmp(env[i], name.data, name.size) == 0 && env[i][name.size] == '=')
            return i;
    return -1;
}

const char *strv_env_get(char *const *env, Slice name) {
    ssize_t i = env_find(env, name);

    return i < 0 ? NULL : env[i] + name.size + 1;
}

int strv_env_put(char ***env, const char *assignment) {
    ssize_t i = env_find(*env, (Slice){assignment, strcspn(assignment, "=")});

    if (i < 0)
        return strv_push(env, slice_of(assignment));

    char *copy = strdup(assignment);
    if (!copy)
        return -ENOMEM;
    free((*env)[i]);
    (*env)[i] = copy;
    return 0;
}

void strv_env_remove(char **env, Slice name) {
    ssize_t i = env_find(env, name);

    if (i < 0)
        return;
    free(env[i]);
    memmove(env + i, env + i + 1, (strv_length(env + i + 1) + 1) * sizeof *env);
}

bool strv_equal(char *const *a, char *const *b) {
    size_t n = strv_length(a);

    if (n != strv_length(b))
        return false;
    for (size_t i = 0; i < n; i++)
        if (strcmp(a[i], b[i]) != 0)
            return false;
    return true;
}

bool strv_contains(char *const *strv, const char *string) {
    for (; strv && *strv; strv++)
        if (strcmp(*strv, string) == 0)
            return true;
    return false;
}

const char *strv_find_glob(char *const *globs, const char *text, int flags) {
    for (; globs && *globs; globs++)
        if (fnmatch(*globs, text, FNM_NOESCAPE | flags) == 0)
            return *globs;
    return NULL;
}

void strv_remove(char **strv, const char *string) {
    AUTO_FREE char *itself = NULL;
    char **kept = strv;

    for (; strv && *strv; strv++)
        if (*strv == string)
            itself = *strv;
        else if (strcmp(*strv, string) == 0)
            free(*strv);
        else
            *kept++ = *strv;
    if (kept)
        *kept = NULL;
}
