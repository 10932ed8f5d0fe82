/* Helpers for paths and directories, and for finding programs. */
#pragma once

#include "lib/base/slice.h"

#define PATH_DEFAULT "/usr/local/bin:/usr/bin:/bin"

/* Returns a copy of `path` if it is absolute or `dir` is NULL or empty. NULL if out of memory. */
char *path_join(const char *dir, const char *path);

/* Returns the real path of the directory part of `file`, or NULL. */
char *path_dir_of(const char *file);

/* Searches as execvp() would in `cwd`. Returns -ENOENT, or -EACCES if a match cannot be run. */
int path_find_command(const char *command, const char *search_path, const char *cwd, char **found);

/* Finds another of the relay's programs, in the build tree or as installed. Logs on failure. */
int path_find_program(const char *name, char **found);

/* Removes as much as it can, even in read-only directories. Follows no symlink or mount point. */
void path_remove_tree(const char *path);

/* Lists the names in `dir` that end in `suffix`, sorted, without it. Skips hidden files. */
int path_list_dir(const char *dir, const char *suffix, char ***names);

/* Replaces the file atomically and durably (fsync). The new file has mode 0600. */
int path_replace_file(const char *path, Slice content);
int path_replace_file_with_mode(const char *path, Slice content, mode_t mode);

bool path_is_dir(const char *path);

/* Returns true if `path` is `dir` or is below it. The comparison is purely lexical. */
bool path_is_within(const char *path, const char *dir);
bool path_is_within_any(const char *path, char *const *dirs);

/* Like 'mkdir -p'. New directories have mode 0700. */
int path_make_dirs(const char *path);

/* Lexically removes ".", ".." and redundant slashes from an absolute path. */
char *path_normalize(const char *path);

/* Returns the normalized absolute path with symlinks resolved. The path need not exist yet. */
char *path_resolve(const char *path);
