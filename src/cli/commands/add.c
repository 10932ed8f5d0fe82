#include "cli/commands/add.h"

#include <errno.h>
#include <stdio.h>

#include "cli/check/probe.h"
#include "cli/check/sandbox-check.h"
#include "cli/commands/new-entry.h"
#include "cli/commands/pool-file.h"
#include "cli/commands/registry.h"
#include "cli/common/added-pools.h"
#include "cli/common/commands.h"
#include "cli/common/pool-paths.h"
#include "cli/common/progress.h"
#include "cli/common/text-table.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/pool-edit.h"
#include "lib/config/pool-source.h"
#include "lib/json/json-text.h"

static AddOptions command_options;

typedef struct Addition {
    const Arguments *arguments;
    const AddOptions *options;
    ConfigLocation location;
    PoolFile file;
    Buffer original; /* the pool file's text before the edit */
    NewEntry entry;
    PoolConfig pool; /* the pool with the new entry */
    bool is_probed;
} Addition;

static void addition_clear(Addition *a) {
    new_entry_clear(&a->entry);
    pool_config_clear(&a->pool);
    buffer_clear(&a->original);
    pool_file_clear(&a->file);
    config_location_clear(&a->location);
}

static json_object *read_server_json(const char *path) {
    CLEANUP(document_clear) Document d = {0};
    Report report = {0};

    if (!document_load(&d, path, &report))
        return NULL;

    /* The file may be a saved registry response, which wraps the server.json. */
    Slice inner = jtext_find(d.root, "server");
    return jtree_parse(jtext_is_object(inner) ? inner : d.root);
}

static void derive(Addition *a, const char *reference) {
    AUTO_JTREE json_object *server = NULL;
    NewEntry *e = &a->entry;

    if (MATCHES_ANY(reference, "npm:*", "pypi:*"))
        new_entry_from_package(e, reference);
    else if (MATCHES_ANY(reference, "http://*", "https://*"))
        new_entry_from_url(e, reference);
    else if (e->is_confined && (!MATCHES_ANY(reference, "[!@./]*/?*") || strchr(reference, ' ')))
        new_entry_refuse(e, "That is not npm:PACKAGE, pypi:PACKAGE, an https URL, or a name in the "
                            "registry such as com.example/server.");
    else if (!MATCHES_ANY(reference, "*.json", "[!@./]*/?*"))
        new_entry_refuse(e,
                         "\"%s\" is not npm:PACKAGE, pypi:PACKAGE, a URL, a name in the registry "
                         "such as com.example/server, or a server.json",
                         reference);
    else if ((server = !e->is_confined && MATCHES_ANY(reference, "*.json")
                           ? read_server_json(reference)
                           : registry_show(&a->location.relay, reference)))
        new_entry_from_server_json(e, server);
    else
        e->is_faulty = true;
    if (e->is_confined && !e->is_faulty)
        new_entry_confine(e, a->options->added_by, a->options->personal);
}

/* A path in the operator's arguments becomes readable. Write access must be added by hand. */
static void add_sandbox(Addition *a) {
    Slice usual = jtext_find(jtext_find(a->file.document.root, "defaults"), "sandbox");
    AUTO_STRV char **paths = NULL, **configuration = NULL;

    if (a->entry.ecosystem == ECOSYSTEM_NONE || a->entry.is_confined || slice_is(usual, "false"))
        return;
    pool_paths_list_configuration(&a->location.relay, &configuration);
    for (char *const *arg = a->arguments->command; arg && *arg; arg++)
        if (**arg == '/' && access(*arg, F_OK) == 0 && !sandbox_holds_a_home(*arg) &&
            strcmp(*arg, "/tmp") != 0 && !path_is_within_any(*arg, configuration) &&
            !jtext_find(usual, "read").data && strv_push(&paths, slice_of(*arg)) == 0)
            log_info("%s: its sandbox may read %s; to let it write there, change \"read\" to "
                     "\"write\"",
                     a->entry.name, *arg);
    if (paths)
        jtree_put_strv(jtree_add_object(a->entry.entry, "sandbox"), "read", paths);
    else if (!usual.data)
        jtree_put_bool(a->entry.entry, "sandbox", true);
}

static void read_draft(const Addition *a, Report *report, PoolConfig *pool) {
    CLEANUP(document_clear) Document d = {0};
    AUTO_JTREE json_object *source = json_object_new_object();

    pool_file_put(&a->file, source);
    if (pool_source_take(&d, source, report))
        pool_config_read(
            &d, &(PoolOptions){.has_auth = a->location.relay.has_auth, .may_hold_front = true},
            pool);
}

/*
 * A run may have environment variables that we lack, so other errors are left for its pool to
 * report.
 */
static bool draft_file(Addition *a) {
    CLEANUP(pool_config_clear) PoolConfig again = {0};
    PoolConfig names = {TAKE_PTR(a->pool.name) ?: strdup(a->file.pool),
                        TAKE_PTR(a->pool.path) ?: strdup(a->file.path)};

    buffer_reset(&a->file.text);
    pool_edit_add(&a->file.text, &a->file.document, buffer_slice(&a->original), a->entry.name,
                  a->entry.entry);
    pool_config_clear(&a->pool);
    a->pool = names;
    read_draft(a, &(Report){.hide_warnings = true, .hide_errors = true}, &a->pool);
    if (pool_config_find(&a->pool, a->entry.name))
        return names.name && names.path;
    read_draft(a, &(Report){0}, &again);
    log_error("its entry would not be served");
    return false;
}

static void add_secrets(Addition *a) {
    Buffer *text = &a->file.secrets;

    for (char **secret = a->entry.secrets; secret && *secret; secret++) {
        size_t size = strcspn(*secret, "=");

        buffer_printf(text, "%s%.*s='%s'\n",
                      text->size > 0 && text->data[text->size - 1] != '\n' ? "\n" : "", (int)size,
                      *secret, *secret + size + 1);
    }
}

static json_object *describe_draft(const Addition *a) {
    json_object *request = json_object_new_object();

    pool_file_put(&a->file, request);
    jtree_put_bytes(request, "server", slice_of(a->entry.name));
    jtree_put_strv(request, "values", a->entry.values);
    return request;
}

static bool has_values_for(const Addition *a, const ServerConfig *s) {
    for (char **name = s->access.user_values; name && *name; name++)
        if (!strv_env_get(a->entry.values, slice_of(*name)))
            return false;
    return !s->access.has_oauth;
}

static bool install(Addition *a, const Prober *prober, json_object *draft, json_object *out) {
    json_object *package = prober_install(prober, draft);
    const char *version = jtree_get_string(package, "version");

    if (!jtree_put(out, "package", package))
        return false;
    if (package_version_is_valid(version))
        new_entry_set_version(&a->entry, version);
    return true;
}

static bool start(Addition *a, const Prober *prober, const ServerConfig *s, json_object *draft) {
    AUTO_JTREE json_object *result = probe_once(prober, draft, 0);

    if (a->entry.has_portal && jtree_get_bool(result, "wantsOauth"))
        return jtree_put_bool(a->entry.entry, "oauth", true);
    if (result && !a->arguments->json)
        probe_print_result(s->name, result);
    else if (result && !jtree_get_bool(result, "ok"))
        log_error("%s: %s", s->name, jtree_get_string(result, "failure"));
    fflush(stdout);
    a->is_probed =
        probe_report_inaccessible_paths(prober, s, result) == 0 && jtree_get_bool(result, "ok");
    return a->is_probed;
}

/* Uninstalls the package, so that the next attempt gets what the registry has by then. */
static void discard_install(const Prober *prober, const char *name) {
    AUTO_JTREE json_object *request = package_request("uninstall", name), *reply = NULL;

    if (jtree_put_bool(request, "unlessLocked", true))
        reply = progress_await(&prober->target, request);
}

static bool try_in_pool(Addition *a, json_object *out) {
    CLEANUP(prober_close)
    Prober prober = {&a->location.relay, &a->pool, a->location.state, &a->location.instance,
                     .may_restart = true};
    const ServerConfig *s = pool_config_find(&a->pool, a->entry.name);
    AUTO_JTREE json_object *draft = describe_draft(a), *marked = NULL;

    if (!prober_open(&prober) ||
        (server_config_is_installed(s) && !install(a, &prober, draft, out)))
        return false;
    if (has_values_for(a, s) && !start(a, &prober, s, draft)) {
        if (server_config_is_installed(s))
            discard_install(&prober, s->name);
        return false;
    }
    if (a->is_probed && s->personal && server_config_is_installed(s) &&
        jtree_put_bool(draft, "probed", true))
        marked = prober_install(&prober, draft);
    return draft_file(a);
}

static void tell_of_addition(const Addition *a, json_object *out) {
    const char *name = a->entry.name;

    jtree_put_text(out, "server", slice_of(name));
    jtree_put_text(out, "pool", slice_of(a->file.pool));
    jtree_put_text(out, "file", slice_of(a->file.path));
    jtree_put_bool(out, "probed", a->is_probed);
    jtree_put(out, "entry", json_object_get(a->entry.entry));
    if (a->arguments->json)
        return;
    print_escaped("added %s to %s%s", name, a->file.path,
                  a->location.instance.runtime ? ""
                                               : "; no relay runs with that, so none was reloaded");
    if (a->entry.secrets)
        print_escaped("its secrets are in %s", a->file.secrets_path);
    if (pool_config_find(&a->pool, name)->personal)
        print_escaped("each person gives it their own credentials in the portal%s",
                      a->entry.values ? "; those of --env are not stored" : "");
    if (!a->is_probed)
        print_escaped(
            "%s is not probed, since that takes a person's credentials%s", name,
            a->entry.ecosystem == ECOSYSTEM_NONE
                ? ""
                : ", and so autoUpdate skips it. 'mcp-relay update' with --env probes it");
}

static const char *choose_pool(const AddOptions *options, const RelayConfig *relay) {
    if (options->pool || relay->n_pools == 0 || relay_config_find_pool(relay, "default"))
        return options->pool ?: "default";
    if (relay->n_pools == 1)
        return relay->pools[0].name;
    log_error("there are several pools, and none is \"default\"; give --pool");
    return NULL;
}

static bool open_for(Addition *a, const char *name) {
    const char *pool = config_location_find(a->arguments, false, &a->location)
                           ? choose_pool(a->options, &a->location.relay)
                           : NULL;

    if (!pool || !pool_file_open(&a->location, pool, &a->file))
        return false;

    const PoolConfig *rival = relay_config_find_pool_with(&a->location.relay, name);
    if (rival || pool_edit_has(&a->file.document, name)) {
        log_error("%s has a server \"%s\" already", rival ? rival->path : a->file.path, name);
        return false;
    }
    buffer_append(&a->original, buffer_slice(&a->file.text));
    a->entry = (NewEntry){
        .name = name,
        .given = a->options->env,
        .is_confined = a->options->added_by,
        .args = a->arguments->command && *a->arguments->command ? a->arguments->command : NULL,
        .has_portal = a->location.relay.front.auth.has_portal,
        .stored = a->file.document.secrets,
        .text = buffer_string(&a->original),
        .entry = json_object_new_object()};
    return a->entry.entry && !a->original.failed;
}

bool add_describe_inputs(const Arguments *arguments, const char *reference, json_object *out) {
    CLEANUP(addition_clear) Addition a = {arguments, &(AddOptions){0}, .file.lock = -1};

    a.entry = (NewEntry){"",         .has_portal = true, .is_confined = true,
                         .text = "", .survey = out,      .entry = json_object_new_object()};
    jtree_add_array(out, "inputs");
    if (!config_location_find(arguments, false, &a.location))
        return false;
    derive(&a, reference);
    jtree_put_bool(out, "isRemote", a.entry.ecosystem == ECOSYSTEM_NONE);
    return !a.entry.is_faulty;
}

/*
 * Anyone's package may take its time to install. Its file is new, so others can edit meanwhile, as
 * long as they leave it its name.
 */
static bool try_confined(Addition *a, json_object *out) {
    CLEANUP(config_location_clear) ConfigLocation now = {0};

    fd_close(&a->file.lock);
    if (!try_in_pool(a, out))
        return false;
    a->file.lock = config_lock(&a->location);
    if (!config_location_find(a->arguments, false, &now))
        return false;

    const char *clash = added_name_clash(&now.relay, now.relay.n_pools, a->entry.name);
    if (clash)
        log_error("The name %s %s by now.", a->entry.name, clash);
    return !clash;
}

bool add_server(const Arguments *arguments, const AddOptions *options, json_object *out) {
    CLEANUP(addition_clear) Addition a = {arguments, options, .file.lock = -1};

    if (!open_for(&a, arguments->operands[0]))
        return false;
    derive(&a, arguments->operands[1]);
    if (!a.entry.is_faulty) {
        add_sandbox(&a);
        add_secrets(&a);
    }
    if (a.entry.is_faulty || !draft_file(&a) ||
        !(a.entry.is_confined ? try_confined : try_in_pool)(&a, out)) {
        log_error("nothing is saved");
        return false;
    }
    if (!pool_file_commit(&a.file, &a.location))
        return false;
    tell_of_addition(&a, out);
    return true;
}

static bool command_add(const Arguments *arguments, json_object *out) {
    return add_server(arguments, &command_options, out);
}

static const CommandOption add_options[] = {
    {"pool", OPTION_TEXT, &command_options.pool, "POOL", "the pool file to write to"},
    {"env", OPTION_ASSIGNMENTS, &command_options.env, "NAME=VALUE",
     "a variable or an input of the server; may be repeated"},
    {0},
};

const Command add_commands[] = {
    {"add", NULL, "NAME REFERENCE [-- ARGS...]", 2, 2, TAKES_COMMON | TAKES_CONFIG | TAKES_COMMAND,
     add_options, .summary = "Install and probe a server, write its entry, and reload",
     .details = "REFERENCE is npm:PKG[@V], pypi:PKG[@V], a URL, a name in the registry, or a "
                "server.json.\n",
     .operate = command_add},
    {0},
};
