#include "cli/check/package-check.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "cli/common/text-table.h"
#include "lib/base/strv.h"

/* The configuration files that npm or uv would read if root ran them. */
typedef struct Settings {
    Ecosystem ecosystem;
    const char *operators, *systems;
    const char *sign; /* the keyword of a line that names a registry */
} Settings;

static const Settings settings[] = {
    {ECOSYSTEM_NPM, "/root/.npmrc", "/etc/npmrc", "registry"},
    {ECOSYSTEM_PYPI, "/root/.config/uv/uv.toml", "/etc/uv/uv.toml", "url"},
};

static bool names_a_registry(const char *path, const char *sign) {
    AUTO_BUFFER Buffer text = {0};

    document_read_file(path, DOCUMENT_MAX, &text);
    for (Slice rest = buffer_slice(&text), line; rest.size > 0;) {
        slice_split(&rest, '\n', &line);
        line = slice_trim(line);
        if (line.size > 0 && !strchr("#;", line.data[0]) &&
            memmem(line.data, line.size, sign, strlen(sign)) &&
            memmem(line.data, line.size, "://", 3))
            return true;
    }
    return false;
}

static bool has_own_registry(const ServerConfig *s) {
    static char *const naming[] = {"npm_config_*registry=*", "UV_*INDEX*=*", "--*registry=*",
                                   "--*index*=*", NULL};
    char *const *lists[] = {s->env, s->package.options};

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        for (char *const *word = lists[i]; word && *word; word++)
            if (strv_find_glob(naming, *word, FNM_CASEFOLD))
                return true;
    return false;
}

static void check_settings_of_service(Document *d, const ServerConfig *s) {
    const Settings *own = &settings[s->package.ecosystem == ECOSYSTEM_PYPI];
    struct stat st;

    if (stat(own->systems, &st) == 0 && !(st.st_mode & S_IROTH))
        document_warning(d, SLICE_NONE,
                         "its pool cannot read %s, and so cannot install it; let everyone read "
                         "that, and give the credential in the pool's .env file (see "
                         "docs/reference/packages.md)",
                         own->systems);
    else if (names_a_registry(own->operators, own->sign) &&
             !names_a_registry(own->systems, own->sign) && !has_own_registry(s))
        document_warning(d, SLICE_NONE,
                         "%s names a registry, but a pool cannot read that, and would use the "
                         "public one; name it in %s (see docs/reference/packages.md)",
                         own->operators, own->systems);
}

void package_check(RelayConfig *relay) {
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            Document d = {.path = pool->path, .report = &relay->report, .server = s->name};

            if (s->install_obstacle)
                document_warning(&d, SLICE_NONE,
                                 "it is not installed once, but runs as written, with a cache for "
                                 "each user: %s. \"install\": false says that this is meant",
                                 s->install_obstacle);
            if (s->auto_update && package_spec_is_installer(s->argv) && !s->package.is_named)
                document_warning(&d, SLICE_NONE,
                                 "autoUpdate has no effect, since it is not installed from a "
                                 "registry");
            if (relay->installed && server_config_is_installed(s))
                check_settings_of_service(&d, s);
        }
}

void package_describe(const ServerConfig *s) {
    AUTO_BUFFER Buffer source = {0};

    if (server_config_is_installed(s)) {
        package_spec_write_source(&source, &s->package);
        /* A URL's query may hold a token. */
        print_escaped("    installed once: %.*s%s%s", (int)strcspn(buffer_string(&source), "?"),
                      buffer_string(&source), s->package.version ? ", at first " : "",
                      s->package.version ?: "");
    } else if (package_spec_is_installer(s->argv))
        print_escaped("    runs as written, %s",
                      s->sandbox.is_on ? "with a cache for each user"
                                       : "since only a server with a sandbox is installed once");
}
