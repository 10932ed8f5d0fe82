/* Parses an npx or uvx command line: what it installs, and what it then runs. */
#pragma once

#include "lib/base/buffer.h"

typedef enum Ecosystem { ECOSYSTEM_NONE, ECOSYSTEM_NPM, ECOSYSTEM_PYPI } Ecosystem;

typedef struct PackageSpec {
    Ecosystem ecosystem; /* ECOSYSTEM_NONE if the command is run as written */
    char *package;       /* a name, with any extras; or a URL or an archive's path */
    char *version;       /* a version, range or tag in the installer's notation, or NULL */
    bool is_named;       /* `package` is a name in a registry */
    char **others;       /* further packages to install with it */
    char **options;      /* for the installer, each one word */
    char *python;        /* the Python for uv to use, or NULL */
    char *command;       /* NULL for the package's default command */
    size_t n_words;      /* words of the installer's command; the server's arguments follow */
} PackageSpec;

/* Returns true if the command is npx, npm exec, uvx or uv tool run. */
bool package_spec_is_installer(char *const *argv);

/*
 * Fills a zeroed PackageSpec. If the command is not understood, `spec` stays zeroed and `obstacle`
 * gets the reason. Relative paths are resolved against `cwd`, which is NULL if the entry has none.
 */
int package_spec_parse(char *const *argv, const char *cwd, PackageSpec *spec, Buffer *obstacle);
void package_spec_clear(PackageSpec *spec);

/*
 * Writes everything that determines what is installed, except the version and the registry. URLs
 * lose their userinfo but keep their query, which may contain a token.
 */
void package_spec_write_source(Buffer *out, const PackageSpec *spec);

/* Returns NULL unless the spec pins exactly one version. */
const char *package_spec_exact_version(const PackageSpec *spec);

bool package_is_in_git(Ecosystem ecosystem, const char *package);
/* Returns true if `name` is valid in the registry, and so is not an option, path or URL. */
bool package_name_is_valid(Ecosystem ecosystem, const char *name);
bool package_version_is_valid(const char *version);

/* Returns true if `a` is later than `b`. A prerelease comes before its release. */
bool package_version_is_later(const char *a, const char *b);
