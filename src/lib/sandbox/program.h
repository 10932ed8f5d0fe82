/* Which files make up the program of a server, and so must be open in its sandbox. */
#pragma once

typedef struct Program {
    char *const *argv, *const *env;
    const char *cwd;
    char *const *writable; /* nothing there is looked at, since the server could plant a link */
} Program;

/* Adds those that are not the system's, and not yet within the list. */
int program_list_files(const Program *program, char ***paths);
