/* Finds the files that make up a server's program, and so must be readable in its sandbox. */
#pragma once

typedef struct Program {
    char *const *argv, *const *env;
    const char *cwd;
    char *const *writable; /* never inspected, since the server could plant a symlink there */
} Program;

/* Appends the program's paths, except system directories and paths that the list already covers. */
int program_list_files(const Program *program, char ***paths);
