/* mcp-relay check. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/loosening.h"
#include "cli/nginx-limits.h"
#include "cli/probe.h"
#include "cli/sandbox-check.h"
#include "cli/units.h"

static const char *plural(size_t n) {
    return n == 1 ? "" : "s";
}

static bool is_installed_configuration(const char *path) {
    AUTO_FREE char *real = realpath(path, NULL);

    return real && strcmp(real, PKGSYSCONFDIR) == 0 && units_are_available();
}

static bool has_open_neighbour(const PoolConfig *pool, const ServerConfig *server) {
    for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
        if (s != server && !s->sandbox.is_on && !(s->origin && pool_has_sandboxes(pool)))
            return true;
    return false;
}

static unsigned check_neighbours(const Setup *setup) {
    unsigned n_warnings = 0;

    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            if (access_has_credentials(&pool->servers[i].access) &&
                has_open_neighbour(pool, &pool->servers[i])) {
                log_warning("%s: server \"%s\" gets its callers' own credentials, which the other "
                            "servers of this pool can read; give them a sandbox, or it a pool file "
                            "of its own",
                            pool->path, pool->servers[i].name);
                n_warnings++;
            }
    return n_warnings;
}

static void print_server(const Setup *setup, const ServerConfig *s) {
    if (!s->origin)
        printf("server %s\n", s->name);
    else if (setup_serves(setup, s))
        printf("server %s: remote, at %s (entries with a URL are now served)\n", s->name,
               s->origin);
    sandbox_describe(s);
}

int command_check(const Arguments *arguments) {
    const char *path = arguments->config ?: PKGSYSCONFDIR;
    CLEANUP(setup_clear) Setup setup = {.installed = is_installed_configuration(path)};
    Report *report = &setup.report;

    /* A probe finds out for itself, and must get to the other servers. */
    setup_load(&setup, path,
               &(PoolOptions){.missing = arguments->probe ? MISSING_IS_WARNING : MISSING_IS_ERROR,
                              .name = "default"});
    report->n_warnings += check_neighbours(&setup);
    sandbox_check(&setup);
    if (setup.installed)
        report->n_warnings += nginx_limits_check();
    if (report->n_errors == 0 && arguments->probe)
        report->n_errors = probe_all(&setup, arguments->operand);
    if (report->n_errors > 0) {
        printf("not ok: %u error%s, %u warning%s\n", report->n_errors, plural(report->n_errors),
               report->n_warnings, plural(report->n_warnings));
        return EXIT_FAILURE;
    }

    for (const PoolConfig *pool = setup.pools; pool < setup.pools + setup.n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers && !arguments->probe; i++)
            print_server(&setup, &pool->servers[i]);

    for (size_t i = 0; i < setup.n_pools; i++)
        sandbox_tell_of_old_home(&setup, &setup.pools[i]);
    if (*setup.front.node.text)
        printf("node: session ids begin with %s\n", setup.front.node.text);

    size_t n = setup_count_servers(&setup);
    printf("ok: %zu server%s in %zu pool%s, %u warning%s\n", n, plural(n), setup.n_pools,
           plural(setup.n_pools), report->n_warnings, plural(report->n_warnings));
    return EXIT_SUCCESS;
}
