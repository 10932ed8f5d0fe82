#include "cli/check/sandbox-check.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>

#include "cli/check/sandbox-host.h"
#include "cli/common/pool-paths.h"
#include "cli/common/text-table.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/storage.h"
#include "lib/config/variant-config.h"
#include "lib/contract/egress.h"
#include "lib/sandbox/program.h"
#include "lib/sandbox/system-files.h"

static int list_readable(const ServerConfig *s, char ***paths) {
    return strv_extend(paths, s->sandbox.read)
               ?: program_list_files(&(Program){s->argv, s->env, s->cwd, s->sandbox.write}, paths);
}

/* A file that does not exist yet counts if its directory does, unless that is / or /tmp. */
static bool names_something(const char *path) {
    AUTO_FREE char *dir = path_dir_of(path);

    return access(path, F_OK) == 0 || (dir && strcmp(dir, "/") != 0 && strcmp(dir, "/tmp") != 0);
}

bool sandbox_holds_a_home(const char *path) {
    return path_is_within("/root", path) || path_is_within(POOL_HOMES, path) ||
           path_is_within(getenv("HOME") ?: "/home", path) ||
           fnmatch("@(/home|/home/*|" POOL_HOMES "/*)", path, FNM_PATHNAME | FNM_EXTMATCH) == 0;
}

static void warn_if_closed(Document *d, const ServerConfig *s, char *const *readable,
                           const char *given) {
    const char *name = strstr(given, ":///") ? strstr(given, ":///") + 3 : given;
    AUTO_FREE char *whole =
        name[0] == '/' || (s->has_cwd && name[0] == '.') ? path_join(s->cwd, name) : NULL;
    AUTO_FREE char *path = whole ? path_normalize(whole) : NULL;

    if (!path || !names_something(path) || sandbox_shows(path, readable) ||
        sandbox_shows(path, s->sandbox.write) || path_is_within_any(path, system_dirs) ||
        path_is_within_any(path, (char *[]){"/dev", "/etc/ssl/certs", NULL}) ||
        strcmp(path, "/tmp") == 0)
        return;
    if (sandbox_holds_a_home(path))
        document_warning(d, SLICE_NONE,
                         "its sandbox does not show %s, which holds a home and the keys in that; "
                         "give the server a folder of its own instead",
                         path);
    else
        document_warning(d, SLICE_NONE,
                         "its sandbox does not show %s; to open it, write \"sandbox\": {\"read\": "
                         "[\"%s\"]}, or \"write\"",
                         path, path);
}

/* Checks the paths in variables that the entry sets, but not those that the relay replaces. */
static void check_variables(Document *d, const ServerConfig *s, char *const *readable) {
    for (char **variable = s->env; variable && *variable; variable++)
        if (!strv_contains(environ, *variable) &&
            !(server_config_is_installed(s) && MATCHES_ANY(*variable, "npm_config_*", "UV_*")) &&
            fnmatch("@(PATH|HOME|TMPDIR|XDG_*_HOME)=*", *variable, FNM_EXTMATCH) != 0)
            warn_if_closed(d, s, readable, strchr(*variable, '=') + 1);
}

static void check_command(Document *d, const ServerConfig *s, char *const *readable) {
    AUTO_FREE char *found = NULL, *real = NULL;

    if (strv_contains((char *[]){"docker", "podman", NULL}, basename(s->argv[0])))
        document_warning(d, SLICE_NONE, "%s does not work in a sandbox; give it \"sandbox\": false",
                         basename(s->argv[0]));
    if (path_find_command(s->argv[0], strv_env_get(s->env, SLICE("PATH")), s->cwd, &found) == 0 &&
        (real = realpath(found, NULL)) && path_is_within_any(found, s->sandbox.write) &&
        !sandbox_shows(real, readable) && !sandbox_shows(real, s->sandbox.write) &&
        !path_is_within_any(real, system_dirs))
        document_warning(d, SLICE_NONE,
                         "its command is a link within \"write\", which is not followed; add the "
                         "installation of %s to \"read\"",
                         real);
}

static void refuse_configuration(Document *d, char *const *paths, char *const *configuration) {
    for (; paths && *paths; paths++)
        if (path_is_within_any(*paths, configuration) || path_is_within(*paths, PKGSYSCONFDIR))
            document_error(d, SLICE_NONE, "sandbox: %s is part of the relay's configuration",
                           *paths);
}

static void check_server(Document *d, const ServerConfig *s, char *const *configuration) {
    AUTO_STRV char **readable = NULL;

    if (!document_allocated(d, list_readable(s, &readable) == 0))
        return;
    /* Skip the installer's own arguments, whose paths it gets access to automatically. */
    for (char **arg = s->argv + MAX(s->package.n_words, 1); *arg; arg++)
        warn_if_closed(d, s, readable,
                       **arg == '-' && strchr(*arg, '=') ? strchr(*arg, '=') + 1 : *arg);
    check_variables(d, s, readable);
    check_command(d, s, readable);
    if (s->has_cwd)
        warn_if_closed(d, s, readable, s->cwd);

    refuse_configuration(d, s->sandbox.read, configuration);
    refuse_configuration(d, s->sandbox.write, configuration);
    /* Hiding mounts over the file, not its name, so a file made or replaced later is visible. */
    if (configuration &&
        (path_is_within_any(*configuration, readable) ||
         path_is_within_any(*configuration, s->sandbox.write)) &&
        !path_is_within(*configuration, PKGSYSCONFDIR))
        document_warning(d, SLICE_NONE,
                         "its sandbox shows the folder of %s. The relay's files there are covered, "
                         "but not one that "
                         "is made or replaced later; keep them elsewhere",
                         *configuration);
}

static void check_variants(Document *d, const ServerConfig *s, char *const *configuration) {
    Variant v;

    VARIANTS_FOREACH(v, s) {
        ServerConfig as_started = server_config_as(s, &v);

        check_server(d, &as_started, configuration);
    }
}

void sandbox_check(RelayConfig *relay) {
    AUTO_STRV char **configuration = NULL;

    pool_paths_list_configuration(relay, &configuration);
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        if (!pool_has_sandboxes(pool))
            continue;
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            Document d = {.path = pool->path, .report = &relay->report, .server = s->name};

            if (s->sandbox.is_on)
                check_variants(&d, s, configuration);
            else if (!s->origin)
                document_warning(&d, SLICE_NONE,
                                 "it has no sandbox, and so can read and change all that the "
                                 "sandboxed servers of "
                                 "its pool have; give it one, or a pool file of its own");
        }
    }
    if (!sandbox_host_check(relay))
        relay->report.n_errors++;
}

static void print_list(const char *start, char *const *items) {
    AUTO_BUFFER Buffer line = {0};

    buffer_printf(&line, "%s", start);
    for (bool is_first = start[strlen(start) - 1] == ' '; items && *items;
         items++, is_first = false)
        buffer_printf(&line, "%s%s", is_first ? "" : ", ", *items);
    print_escaped("    %s", buffer_string(&line));
}

static void describe_network(const SandboxConfig *sandbox) {
    print_list(sandbox->network == NETWORK_OPEN     ? "reaches: any host"
               : sandbox->network == NETWORK_PUBLIC ? "reaches: public addresses"
               : sandbox->hosts                     ? "reaches: "
                                                    : "reaches: no host",
               sandbox->hosts);
    for (char **line = sandbox->secrets; line && *line; line++) {
        CLEANUP(secret_rule_clear) SecretRule rule = {0};
        AUTO_BUFFER Buffer start = {0};

        if (!secret_rule_parse(*line, &rule))
            continue;
        buffer_printf(&start, "has a placeholder in %s; the key goes into the %s %s for ",
                      rule.variable, rule.is_parameter ? "parameter" : "header", rule.name);
        if (!start.failed)
            print_list(start.data, rule.hosts);
    }
}

void sandbox_describe(const ServerConfig *s) {
    AUTO_STRV char **readable = NULL;
    AUTO_BUFFER Buffer own = {0};

    if (s->sandbox.is_on) {
        list_readable(s, &readable);
        print_list("reads: the system's programs", readable);
        buffer_printf(&own, "writes: its home, %s, its own /tmp%s%s",
                      server_config_is_installed(s) ? "each user's layer on its package"
                                                    : "its package cache",
                      s->uses_server_data ? ", ${server.data}" : "",
                      s->uses_user_data ? ", ${user.data}" : "");
        if (!own.failed)
            print_list(own.data, s->sandbox.write);
        describe_network(&s->sandbox);
    }
    if (s->memory_max > 0)
        print_escaped("    memory: up to %g MiB", (double)s->memory_max / MIB);
}

void sandbox_report_old_home(const RelayConfig *relay, const PoolConfig *pool) {
    AUTO_FREE char *home =
        relay->installed ? path_join(POOL_HOMES, pool->name) : strdup(getenv("HOME") ?: "");
    AUTO_FREE char *pattern = home && *home ? path_join(home, "*") : NULL;
    bool has_lost_it = false;
    glob_t found = {0};

    for (size_t i = 0; pattern && i < pool->n_servers; i++)
        has_lost_it |= pool->servers[i].sandbox.is_on &&
                       !path_is_within_any(home, pool->servers[i].sandbox.write);
    /* The first two are "." and "..". */
    if (has_lost_it && glob(pattern, GLOB_PERIOD | GLOB_NOSORT, NULL, &found) == 0 &&
        found.gl_pathc > 2)
        print_escaped(
            "pool %s: a sandboxed server has a home of its own. If one has stored anything without "
            "a sandbox, that stays in %s; copy what it needs into its new home or its data folder",
            pool->name, home);
    globfree(&found);
}
