/* mcp-relay check. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/setup.h"

static const char *plural(size_t n) {
    return n == 1 ? "" : "s";
}

int command_check(const Arguments *arguments) {
    const char *path = arguments->config ?: PKGSYSCONFDIR;
    CLEANUP(setup_clear) Setup setup = {0};
    const Report *report = &setup.report;

    setup_load(&setup, path,
               &(PoolOptions){.missing = MISSING_IS_ERROR, .command_name = "default"});
    if (report->n_errors > 0) {
        printf("not ok: %u error%s, %u warning%s\n", report->n_errors, plural(report->n_errors),
               report->n_warnings, plural(report->n_warnings));
        return EXIT_FAILURE;
    }

    for (const PoolConfig *pool = setup.pools; pool < setup.pools + setup.n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers; i++)
            printf("server %s\n", pool->servers[i].name);

    size_t n = setup_count_servers(&setup);
    printf("ok: %zu server%s in %zu pool%s, %u warning%s\n", n, plural(n), setup.n_pools,
           plural(setup.n_pools), report->n_warnings, plural(report->n_warnings));
    return EXIT_SUCCESS;
}
