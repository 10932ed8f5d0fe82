/* A NULL-terminated list of owned strings, as execve() takes it. NULL is the empty list. */
#pragma once

#include "lib/base/slice.h"

size_t strv_length(char *const *strv);
int strv_push(char ***strv, Slice string);
int strv_extend(char ***strv, char *const *more);
bool strv_equal(char *const *a, char *const *b);
bool strv_contains(char *const *strv, const char *string);

/* Returns the first glob that matches `text`, or NULL. A backslash is literal. */
const char *strv_find_glob(char *const *globs, const char *text, int flags);

/* `string` may itself be an element of the list. */
void strv_remove(char **strv, const char *string);
void strv_sort(char **strv);
void strv_clear(char ***strv);

/* For lists of NAME=VALUE. */
const char *strv_env_get(char *const *env, Slice name);
int strv_env_put(char ***env, const char *assignment);
void strv_env_remove(char **env, Slice name);

#define MATCHES_ANY(text, ...) (strv_find_glob((char *[]){__VA_ARGS__, NULL}, text, 0) != NULL)

#define AUTO_STRV CLEANUP(strv_clear)
