/* What an npx or uvx command asks to have installed, and what it then runs. */
#pragma once

#include "lib/base/buffer.h"

typedef enum Ecosystem { ECOSYSTEM_NONE, ECOSYSTEM_NPM, ECOSYSTEM_PYPI } Ecosystem;

typedef struct PackageSpec {
    Ecosystem ecosystem; /* none if the command is run as it is written */
    char *package;       /* a name, with any extras; or a URL or an archive's path */
    char *version;       /* a version, range or tag in its installer's notation; NULL for none */
    bool is_named;       /* `package` is a name in a registry */
    char **others;       /* what is installed with it */
    char **options;      /* for the installer, each one word */
    char *python;        /* which one uv is to use, or NULL */
    char *command;       /* NULL for the package's own */
    size_t n_words;      /* of the command; those after them are the server's arguments */
} PackageSpec;

/* Whether the command is one of those that install what they run. */
bool package_spec_is_installer(char *const *argv);

/*
 * Fills a zeroed PackageSpec. If the command cannot be understood, that stays zeroed, and
 * `obstacle` gets the reason. A relative path is below `cwd`, which is NULL if the entry has none.
 */
int package_spec_parse(char *const *argv, const char *cwd, PackageSpec *spec, Buffer *obstacle);
void package_spec_clear(PackageSpec *spec);

/* All that decides what is installed, but for the version and the registry. It has no login,
 * but a URL keeps its query, which may hold a token. */
void package_spec_write_source(Buffer *out, const PackageSpec *spec);

/* NULL unless it asks for just one. */
const char *package_spec_exact_version(const PackageSpec *spec);

bool package_is_in_git(Ecosystem ecosystem, const char *package);
/* Whether the text is a name that a registry may have, and so is no option, path or URL. */
bool package_name_is_valid(Ecosystem ecosystem, const char *name);
bool package_version_is_valid(const char *version);

/* Says whether the first is the later. A prerelease comes before its release. */
bool package_version_is_later(const char *a, const char *b);
