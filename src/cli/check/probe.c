#include "cli/check/probe.h"

#include <grp.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/check/sandbox-check.h"
#include "cli/common/text-table.h"
#include "lib/base/text.h"
#include "lib/config/policy-check.h"
#include "lib/config/pool-source.h"
#include "lib/config/rule-check.h"
#include "lib/json/json-scanner.h"

void probe_print_result(const char *server, json_object *result) {
    AUTO_BUFFER Buffer title = {0};

    buffer_printf(&title, "%s%s%s", server, *jtree_get_string(result, "as") ? " as " : "",
                  jtree_get_string(result, "as"));

    const char *name = buffer_string(&title);
    json_object *tools = jtree_member(result, "tools", json_type_array);
    AUTO_BUFFER Buffer names = {0};

    JTREE_FOREACH(tool, tools)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : ": ", json_object_get_string(tool));

    if (!jtree_get_bool(result, "ok"))
        print_escaped("server %s: FAILED: %s", name, jtree_get_string(result, "failure"));
    else if (!tools)
        print_escaped("server %s: started; it is not spoken to under broadcast", name);
    else
        print_escaped("server %s: started in %.2f s, revision %s, %zu tool%s%s", name,
                      jtree_get_double(result, "startSeconds"),
                      jtree_get_string(result, "revision"), jtree_length(tools),
                      jtree_length(tools) == 1 ? "" : "s", buffer_string(&names));
    JTREE_FOREACH(line, jtree_member(result, "stderr", json_type_array))
        print_escaped("    %s", json_object_get_string(line));
}

static void check_policy(Report *report, const PoolConfig *pool, const ServerConfig *server,
                         json_object *result) {
    Document d = {.path = pool->path, .report = report, .server = server->name};
    Slice definitions = jtree_get_bytes(result, "definitions");
    AUTO_BUFFER Buffer lines = {0};

    policy_check_tools(&lines, &server->access, jtree_member(result, "tools", json_type_array),
                       true);
    if (definitions.data && jtext_is_valid(definitions))
        rules_check_tools(&lines, server, definitions);
    for (Slice rest = buffer_slice(&lines), line; slice_split(&rest, '\n', &line);)
        document_warning(&d, SLICE_NONE, "%.*s", SLICE_ARGS(line));
}

static void advise_on_rights(const char *path, const char *group, bool is_written) {
    AUTO_BUFFER Buffer quoted = {0};

    text_write_shell_word(&quoted, slice_of(path));

    const char *word = buffer_string(&quoted);
    if (is_written)
        log_info("  to mend that: chgrp -R %s %s && chmod -R g+rwX %s && find %s -type d -exec "
                 "chmod g+s {} +",
                 group, word, word, word);
    else
        log_info("  to mend that: chgrp -R %s %s && chmod -R g+rX %s", group, word, word);
}

unsigned probe_report_inaccessible_paths(const Prober *prober, const ServerConfig *server,
                                         json_object *result) {
    json_object *closed = jtree_member(result, "closed", json_type_array);
    const PoolConfig *pool = prober->pool;

    JTREE_FOREACH(item, closed) {
        const char *path = jtree_get_string(item, "path"), *key = jtree_get_string(item, "key");
        struct stat st;
        const struct group *own =
            stat(path, &st) == 0 && st.st_gid != 0 ? getgrgid(st.st_gid) : NULL;
        const char *group = own ? own->gr_name : "users";

        log_error("%s: server \"%s\": sandbox.%s: the pool's user cannot %s %s: %s", pool->path,
                  server->name, key, key, path, jtree_get_string(item, "cause"));
        if (!prober->relay->installed)
            continue;
        advise_on_rights(path, group, *key == 'w');
        log_info("  then 'systemctl edit mcp-relay-pool@%s', enter [Service] and "
                 "SupplementaryGroups=%s, and 'mcp-relay restart --pool %s'",
                 pool->name, group, pool->name);
    }
    return (unsigned)jtree_length(closed);
}

json_object *probe_once(const Prober *prober, json_object *draft, int64_t number) {
    AUTO_JTREE json_object *request = prober_request(prober, "probe", draft);

    jtree_put_int(request, "number", number);
    return control_command(&prober->target, request);
}

/* Probes once for each entry in `users` that has variables of its own, or else once. */
static unsigned start_server(const Prober *prober, const ServerConfig *s, json_object *draft) {
    unsigned n_failed = 0;

    for (int64_t number = 0, has_next = true; has_next; number++) {
        AUTO_JTREE json_object *result = probe_once(prober, draft, number);

        if (result)
            probe_print_result(s->name, result);
        n_failed += !jtree_get_bool(result, "ok");
        if ((has_next = jtree_get_bool(result, "hasNext")))
            continue;

        sandbox_describe(s);
        n_failed += probe_report_inaccessible_paths(prober, s, result);
        if (jtree_get_bool(result, "ok"))
            check_policy(&prober->relay->report, prober->pool, s, result);
    }
    return n_failed;
}

static unsigned probe_server(const Prober *prober, const ServerConfig *s) {
    AUTO_JTREE json_object *draft = json_object_new_object(), *package = NULL;

    if (!jtree_put_bytes(draft, "server", slice_of(s->name)) ||
        !pool_source_put(draft, prober->pool->path))
        return 1;
    if (server_config_is_installed(s) && !(package = prober_install(prober, draft))) {
        print_escaped("server %s: FAILED: it cannot be installed", s->name);
        return 1;
    }
    if (package)
        print_escaped("server %s: installed %s %s", s->name, jtree_get_string(package, "name"),
                      jtree_get_string(package, "version"));
    if (!access_needs_caller(&s->access))
        return start_server(prober, s, draft);
    print_escaped("server %s: not started, since it needs a %s own credentials", s->name,
                  s->personal ? "person's" : "caller's");
    return 0;
}

static unsigned probe_pool(Prober *prober, const char *only, json_object *verdicts) {
    const PoolConfig *pool = prober->pool;
    unsigned n_failed = 0;

    if (!prober_open(prober))
        return 1;
    for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
        if (!only || strcmp(only, s->name) == 0) {
            unsigned n = probe_server(prober, s);

            if (n > 0 || !access_needs_caller(&s->access))
                jtree_put_bool(verdicts, s->name, n == 0);
            n_failed += n;
            fflush(stdout);
        }
    return n_failed;
}

unsigned probe_all(RelayConfig *relay, const char *only, const char *state, json_object *verdicts) {
    unsigned n_failed = 0;
    bool found = !only;

    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++) {
        CLEANUP(prober_close) Prober prober = {relay, pool, state};

        if (only ? !pool_config_find(pool, only) : pool->n_servers == 0)
            continue;
        found = true;
        n_failed += probe_pool(&prober, only, verdicts);
    }
    if (!found)
        log_error("there is no server \"%s\"", only);
    return n_failed + !found;
}
