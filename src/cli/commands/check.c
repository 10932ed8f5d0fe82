/* mcp-relay check. */
#include <stdio.h>

#include "cli/check/data-check.h"
#include "cli/check/network-check.h"
#include "cli/check/nginx-limits.h"
#include "cli/check/package-check.h"
#include "cli/check/probe.h"
#include "cli/check/sandbox-check.h"
#include "cli/commands/check.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"

static struct { bool probe; } options;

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

static unsigned check_neighbours(const RelayConfig *relay) {
    unsigned n_warnings = 0;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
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

static void print_server(const RelayConfig *relay, const ServerConfig *s) {
    if (!s->origin)
        printf("server %s\n", s->name);
    else if (relay_config_serves(relay, s))
        printf("server %s: remote, at %s \n", s->name, s->origin);
    package_describe(s);
    sandbox_describe(s);
}

/* A file that serves nothing is an error if entries are skipped or closed, but not if disabled. */
static void check_something_is_served(RelayConfig *relay) {
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        bool serves = false;

        for (size_t i = 0; i < pool->n_servers; i++)
            serves |= relay_config_serves(relay, &pool->servers[i]);
        if (!serves && (pool->n_skipped > 0 ||
                        (pool->n_servers > 0 && relay_config_count_servers(relay) == 0)))
            document_error((&(Document){.path = pool->path, .report = &relay->report}), SLICE_NONE,
                           "no entry of this file is served, for the reasons above");
    }
}

/* Gemini refuses a whole request if one tool's name begins with a digit or '-'. */
static void check_prefixes(RelayConfig *relay) {
    for (const PoolConfig *pool = relay->pools;
         relay_config_count_servers(relay) > 1 && pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            const char *prefix = s->prefix ?: s->name;

            if (char_is_digit(*prefix) || *prefix == '-')
                document_warning(
                    (&(Document){.path = pool->path, .report = &relay->report, .server = s->name}),
                    SLICE_NONE,
                    "in a hub its tools' names begin with \"%c\", for which Gemini refuses the "
                    "whole request; set \"prefix\": \"_%s\", or any that begins with a letter",
                    *prefix, prefix);
        }
}

/*
 * Checks the stored data of the run that uses this configuration, unless --state names another
 * directory. Returns the state directory, or NULL.
 */
static char *check_what_is_stored(RelayConfig *relay, const Arguments *arguments) {
    AUTO_FREE char *config = arguments->config ? realpath(arguments->config, NULL) : NULL;
    CLEANUP(instance_clear)
    Instance instance = {relay->installed ? strdup(RUNTIME_DIR)
                         : config         ? instance_find_run_with("config", config)
                                          : NULL,
                         relay->installed};
    AUTO_JTREE json_object *run =
        instance.runtime && !instance.installed ? instance_describe_run(&instance) : NULL;

    const char *state = arguments->state ?: jtree_get_bytes(run, "state").data;

    data_check(relay, state);
    if (instance.runtime)
        relay->report.n_warnings += data_check_credentials(&instance);
    return state ? strdup(state) : NULL;
}

static void print_result(const RelayConfig *relay, bool has_probed) {
    const Report *report = &relay->report;
    size_t n = relay_config_count_servers(relay);

    if (report->n_errors > 0) {
        printf("not ok: %u error%s, %u warning%s\n", report->n_errors, plural(report->n_errors),
               report->n_warnings, plural(report->n_warnings));
        return;
    }
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (size_t i = 0; i < pool->n_servers && !has_probed; i++)
            print_server(relay, &pool->servers[i]);
    for (size_t i = 0; i < relay->n_pools; i++)
        sandbox_report_old_home(relay, &relay->pools[i]);
    if (*relay->front.node.text)
        printf("node: session ids begin with %s\n", relay->front.node.text);
    printf("ok: %zu server%s in %zu pool%s, %u warning%s\n", n, plural(n), relay->n_pools,
           plural(relay->n_pools), report->n_warnings, plural(report->n_warnings));
}

Report check_configuration(const Arguments *arguments) {
    const char *path = arguments->config ?: PKGSYSCONFDIR;
    CLEANUP(relay_config_clear) RelayConfig relay = {.installed = is_installed_configuration(path)};
    Report *report = &relay.report;

    /* With --probe, anything missing is only a warning: the other servers must still be probed. */
    relay_config_load(
        &relay, path,
        &(PoolOptions){.missing = options.probe ? MISSING_IS_WARNING : MISSING_IS_ERROR,
                       .name = "default"});
    if (report->n_errors == 0)
        check_something_is_served(&relay);
    report->n_warnings += check_neighbours(&relay);
    check_prefixes(&relay);
    sandbox_check(&relay);
    network_check(&relay);
    package_check(&relay);

    AUTO_FREE char *state = check_what_is_stored(&relay, arguments);
    if (relay.installed)
        report->n_warnings += nginx_limits_check();
    if (report->n_errors == 0 && options.probe)
        report->n_errors = probe_all(&relay, arguments->operands[0], state);
    if (!arguments->json)
        print_result(&relay, options.probe);
    return *report;
}

static int command_check(const Arguments *arguments) {
    return check_configuration(arguments).n_errors > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const char *check_arguments(const Arguments *a) {
    if (a->operands[0] && strstr(a->operands[0], ".json"))
        return "put --config before the name of a file";
    return a->operands[0] && !options.probe ? "unexpected argument: a server goes with --probe"
                                            : NULL;
}

static const CommandOption check_options[] = {
    {"config", OPTION_TEXT, NULL, "FILE_OR_DIR",
     "what to check (default: the installed configuration)"},
    {"state", OPTION_TEXT, NULL, "DIR", "that of a run, to check what it has stored"},
    {"probe", OPTION_FLAG, &options.probe, NULL,
     "also start each server, or just SERVER, and list its tools"},
    {0},
};

const Command check_commands[] = {
    {"check", NULL, "[SERVER]", 0, 1, 0, check_options,
     .summary = "Report every mistake in a configuration", .check = check_arguments,
     .run = command_check},
    {0},
};
