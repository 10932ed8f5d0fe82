/* mcp-relay check. */
#include <fcntl.h>
#include <stdio.h>

#include "cli/check/data-check.h"
#include "cli/check/network-check.h"
#include "cli/check/nginx-limits.h"
#include "cli/check/package-check.h"
#include "cli/check/probe.h"
#include "cli/check/provider-check.h"
#include "cli/check/sandbox-check.h"
#include "cli/commands/check.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/text-table.h"
#include "cli/common/unit-drop-in.h"
#include "cli/common/units.h"
#include "lib/base/strv.h"

static struct { bool probe, no_secrets; } options;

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
        relay->report.n_warnings +=
            data_check_credentials(&instance) + provider_check_people(relay, &instance);
    return state ? strdup(state) : NULL;
}

static void print_failed_probes(json_object *probes) {
    json_object_object_foreach(probes, name, verdict) {
        if (!json_object_get_boolean(verdict))
            print_escaped("has failed: %s", name);
    }
}

static void print_result(const RelayConfig *relay, bool has_probed, char **unset) {
    AUTO_FREE char *leaving = provider_describe(relay);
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
    if (leaving)
        printf("leaving: %s\n", leaving);
    for (char **name = unset; name && *name; name++)
        printf("not checked: the value of ${%s}\n", *name);
    printf("ok: %zu server%s in %zu pool%s, %u warning%s\n", n, plural(n), relay->n_pools,
           plural(relay->n_pools), report->n_warnings, plural(report->n_warnings));
}

static void describe_result(const RelayConfig *relay, char **unset, json_object *out) {
    AUTO_FREE char *leaving = provider_describe(relay);
    json_object *servers = jtree_add_array(out, "servers");

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            json_object *server =
                relay_config_serves(relay, s) ? jtree_add_object(servers, NULL) : NULL;

            jtree_put_bytes(server, "name", slice_of(s->name));
            jtree_put_bytes(server, "pool", slice_of(pool->name));
        }
    jtree_put_strv(out, "unset", unset);
    jtree_put_bytes(out, "leaving", slice_of(leaving));
}

/* `out` may be NULL. */
static Report check_into(const Arguments *arguments, json_object *out) {
    const char *path = arguments->config ?: PKGSYSCONFDIR;
    AUTO_STRV char **unset = NULL;
    CLEANUP(relay_config_clear)
    RelayConfig relay = {.installed = is_installed_configuration(path),
                         .report.unset = options.no_secrets ? &unset : NULL};
    Report *report = &relay.report;

    /* --probe must go on to the other servers, and a pipeline lacks their programs too. */
    relay_config_load(&relay, path,
                      &(PoolOptions){.missing = options.probe || options.no_secrets
                                                    ? MISSING_IS_WARNING
                                                    : MISSING_IS_ERROR,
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
    AUTO_JTREE json_object *probes =
        report->n_errors == 0 && options.probe ? json_object_new_object() : NULL;
    if (probes) {
        report->n_errors = probe_all(&relay, arguments->operands[0], state, probes);
        jtree_put(out, "probes", json_object_get(probes));
        print_failed_probes(probes);
    }
    if (!arguments->json)
        print_result(&relay, options.probe, unset);
    describe_result(&relay, unset, out);
    report->n_errors += (unsigned)strv_length(relay.left_out);
    return (Report){.n_errors = report->n_errors, .n_warnings = report->n_warnings};
}

Report check_configuration(const Arguments *arguments) {
    return check_into(arguments, NULL);
}

static void put_findings(json_object *out, Slice lines) {
    json_object *errors = jtree_add_array(out, "errors"),
                *warnings = jtree_add_array(out, "warnings");

    for (Slice line; slice_split(&lines, '\n', &line);)
        if (line.data[0] - '0' <= LOG_WARNING)
            jtree_append(line.data[0] - '0' <= LOG_ERR ? errors : warnings,
                         json_object_new_string_len(line.data + 1, (int)line.size - 1));
}

static bool command_check(const Arguments *arguments, json_object *out) {
    /* What a probe prints as it goes must stay out of the JSON. */
    AUTO_CLOSE int output = arguments->json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    AUTO_BUFFER Buffer lines = {0};

    if (output >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    log_capture(&lines);

    Report report = check_into(arguments, out);
    log_capture(NULL);
    put_findings(out, buffer_slice(&lines));
    fflush(stdout);
    if (output >= 0)
        dup2(output, STDOUT_FILENO);
    return report.n_errors == 0;
}

static const char *check_arguments(const Arguments *a) {
    if (a->operands[0] && strstr(a->operands[0], ".json"))
        return "put --config before the name of a file";
    if (options.probe && options.no_secrets)
        return "a probe needs the secrets, so give either --probe or '--no-secrets'";
    return a->operands[0] && !options.probe ? "unexpected argument: a server goes with --probe"
                                            : NULL;
}

static const CommandOption check_options[] = {
    {"config", OPTION_TEXT, NULL, "FILE_OR_DIR",
     "what to check (default: the installed configuration)"},
    {"state", OPTION_TEXT, NULL, "DIR", "that of a run, to check what it has stored"},
    {"probe", OPTION_FLAG, &options.probe, NULL,
     "also start each server, or just SERVER, and list its tools"},
    {"no-secrets", OPTION_FLAG, &options.no_secrets, NULL,
     "for a pipeline: unset variables and missing programs are no errors"},
    {0},
};

const Command check_commands[] = {
    {"check", NULL, "[SERVER]", 0, 1, TAKES_JSON, check_options,
     .summary = "Report every mistake in a configuration",
     .details = "It reads the files on disk, so it can come before a reload. It also looks for\n"
                "missing programs, policy that cannot apply, data that nothing uses, and limits\n"
                "of nginx's that are low. Warnings alone do not make it fail. For the service,\n"
                "a probe runs in the pool's own unit.\n",
     .check = check_arguments, .operate = command_check},
    {0},
};
