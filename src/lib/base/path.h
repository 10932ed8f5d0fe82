/* Finding files and programs. */
#pragma once

#include "lib/base/slice.h"

#define PATH_DEFAULT "/usr/local/bin:/usr/bin:/bin"

/* `path` itself if it is absolute or there is no folder. NULL without memory. */
char *path_join(const char *dir, const char *path);

/* The absolute name of the folder that a file is named in. */
char *path_dir_of(const char *file);

/* Looks as execvp() would if it ran in `cwd`. Fails with -ENOENT, or -EACCES if it saw a match. */
int path_find_command(const char *command, const char *search_path, const char *cwd, char **found);

/* Finds another of the relay's programs, in a build folder or an installation. Logs a failure. */
int path_find_program(const char *name, char **found);

/* Removes all that it can, also from folders that are read-only. It follows no link or mount. */
void path_remove_tree(const char *path);

/* The sorted names in a folder that end in `suffix`, without it. Hidden files do not count. */
int path_list_dir(const char *dir, const char *suffix, char ***names);

/* In one step that survives a crash. Only our user can read the new file. */
int path_replace_file(const char *path, Slice content);
int path_replace_file_with_mode(const char *path, Slice content, mode_t mode);

bool path_is_dir(const char *path);

/* Whether it is that folder or lies below it, going by the names alone. */
bool path_is_within(const char *path, const char *dir);
bool path_is_within_any(const char *path, char *const *dirs);

/* With those above it. Only our user can enter the new ones. */
int path_make_dirs(const char *path);

/* An absolute path without ".", ".." and spare slashes, going by the names alone. */
char *path_normalize(const char *path);

/* The same with no link in it, for a path that need not be there yet. */
char *path_resolve(const char *path);
