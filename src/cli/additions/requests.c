#include "cli/additions/requests.h"

#include <stdio.h>

#include "cli/commands/add.h"
#include "cli/commands/pool-file.h"
#include "cli/common/added-pools.h"
#include "cli/common/commands.h"
#include "cli/common/units.h"
#include "lib/auth/user.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/secret.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/name-rules.h"
#include "lib/config/pool-edit.h"
#include "lib/config/storage.h"
#include "lib/json/json-text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define ITEMS_MAX 200
#define POOL_STEM ADDED_POOL_PREFIX "%.9s-"

static const char *name_of(json_object *request) {
    return jtree_get_string(request, "server");
}

static bool is_action(json_object *request, const char *action) {
    return strcmp(jtree_get_string(request, "action"), action) == 0;
}

static bool refuse(const char *why) {
    if (why)
        log_error("%s", why);
    return !why;
}

static bool may_add(const RelayConfig *relay, json_object *request) {
    JTREE_FOREACH(pattern, jtree_member(relay->portal, "addServers", json_type_array))
        if (user_matches(json_object_get_string(pattern), jtree_get_bytes(request, "user"),
                         jtree_get_bytes(request, "claims")))
            return *jtree_get_string(request, "user");
    return false;
}

static bool open_relay(const Arguments *own, json_object *request, ConfigLocation *location) {
    if (!config_location_find(own, false, location))
        return false;
    if (location->relay.report.n_errors > 0)
        return refuse("The relay's configuration has a mistake, which an administrator must mend "
                      "first. 'mcp-relay check' shows it.");
    return refuse(may_add(&location->relay, request) ? relay_add_refusal(&location->relay)
                                                     : "You are not in auth.portal.addServers.");
}

static bool is_admitted(const Arguments *own, json_object *request) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};

    return open_relay(own, request, &location);
}

static Arguments arguments_for(const Arguments *own, const char *first, const char *second) {
    return (Arguments){own->config, own->listen, .json = true,
                       .operands = {(char *)first, (char *)second}};
}

bool additions_search(const Arguments *own, json_object *request, json_object *out) {
    Arguments arguments = arguments_for(own, jtree_get_string(request, "words"), NULL);

    return is_admitted(own, request) && search_commands->operate(&arguments, out);
}

bool additions_list_inputs(const Arguments *own, json_object *request, json_object *out) {
    return is_admitted(own, request) &&
           add_describe_inputs(own, jtree_get_string(request, "reference"), out);
}

static const PoolConfig *find_added(const RelayConfig *relay, const char *name) {
    const PoolConfig *pool = relay_config_find_pool_with(relay, name);

    return pool && added_pool_server(pool) ? pool : NULL;
}

static bool is_text_list(json_object *request, const char *key, char *shape) {
    json_object *items = jtree_member(request, key, json_type_array);

    JTREE_FOREACH(item, items)
        if (!json_object_is_type(item, json_type_string) ||
            !text_is_printable(slice_of(json_object_get_string(item))) ||
            !MATCHES_ANY(json_object_get_string(item), shape))
            return false;
    return jtree_length(items) <= ITEMS_MAX;
}

/* What such a file has in it is not known, but its name tells. */
static bool may_be_left_out(const RelayConfig *relay, const char *name) {
    char pattern[32];

    snprintf(pattern, sizeof pattern, POOL_STEM "??????", name);
    for (char **pool = relay->left_out; pool && *pool; pool++)
        if (MATCHES_ANY(*pool, pattern))
            return true;
    return false;
}

static bool check_new(const RelayConfig *relay, json_object *request) {
    const char *name = name_of(request), *clash = added_name_clash(relay, relay->n_pools, name);
    size_t n_added = strv_length(relay->left_out);

    for (size_t i = 0; i < relay->n_pools; i++)
        n_added += added_pool_has_name(relay->pools[i].name);
    if (strspn(name, LOWER_CASE) == 0 || name[strspn(name, LOWER_CASE "0123456789-")] ||
        strlen(name) > ADDED_NAME_MAX)
        log_error("A name has up to %d small letters, digits and '-', and begins with a letter.",
                  ADDED_NAME_MAX);
    else if (clash)
        log_error("The name %s %s.", name, clash);
    else if (may_be_left_out(relay, name))
        log_error("The name %s may be that of a server whose file has a mistake.", name);
    else if (n_added >= ADDED_SERVERS_MAX)
        log_error("%d servers have been added here. Remove one first.", ADDED_SERVERS_MAX);
    else if (!is_text_list(request, "values", "[!=]*=*") || !is_text_list(request, "args", "?*") ||
             !is_text_list(request, "personal", "?*"))
        log_error("There may be %d arguments and as many variables, each a line of text.",
                  ITEMS_MAX);
    else
        return true;
    return false;
}

static bool check_allow(json_object *request) {
    json_object *allow = jtree_member(request, "allow", json_type_array);

    if (jtree_length(allow) == 0 || !is_text_list(request, "allow", "?*"))
        return refuse("Who may use it takes 1 to 200 people or groups.");
    JTREE_FOREACH(item, allow) {
        const char *pattern = json_object_get_string(item),
                   *fault =
                       strstr(pattern, "${") ? "names a variable" : user_pattern_check(pattern);

        if (fault) {
            log_error("\"%.100s\" %s.", pattern, fault);
            return false;
        }
    }
    return true;
}

static bool check(const RelayConfig *relay, json_object *request) {
    if (is_action(request, "add"))
        return check_new(relay, request);
    if (!find_added(relay, name_of(request)))
        return refuse("No server of that name has been added in the portal.");
    if (is_action(request, "publish"))
        return check_allow(request);
    return MATCHES_ANY(jtree_get_string(request, "action"), "update", "rollback", "remove") ||
           refuse("There is no such action.");
}

bool additions_check(const Arguments *own, json_object *request, json_object *out) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};

    return open_relay(own, request, &location) && check(&location.relay, request);
}

/* Nobody has used a pool that never got its file. */
static void delete_unless_saved(const ConfigLocation *location, const char *pool) {
    AUTO_FREE char *packages =
        location->state ? storage_path(STORAGE_PACKAGES, location->state, pool) : NULL;
    AUTO_BUFFER Buffer file = {0};

    buffer_printf(&file, "%s/pools/%s.json", location->path, pool);
    if (file.failed || access(file.data, F_OK) == 0)
        return;
    if (location->instance.installed)
        unit_delete_pool_data(pool);
    else if (packages)
        path_remove_tree(packages);
}

/* The pool's name is new each time, so that no server gets the files or keys of an earlier one. */
static bool add(const Arguments *own, const ConfigLocation *location, json_object *request,
                json_object *out) {
    Arguments arguments =
        arguments_for(own, name_of(request), jtree_get_string(request, "reference"));
    AUTO_STRV char **values = NULL, **args = NULL, **personal = NULL;
    char pool[32];

    snprintf(pool, sizeof pool, POOL_STEM "%.6s", name_of(request), secret_make_id().text);
    jtree_get_strv(request, "values", &values);
    jtree_get_strv(request, "args", &args);
    jtree_get_strv(request, "personal", &personal);
    arguments.command = args;
    /* What a server says when it fails to start is only printed as text. */
    arguments.json = false;

    bool is_added = add_server(
        &arguments, &(AddOptions){pool, values, jtree_get_string(request, "user"), personal}, out);
    delete_unless_saved(location, pool);
    return is_added;
}

static bool publish(const ConfigLocation *location, const char *pool, json_object *request) {
    CLEANUP(pool_file_clear) PoolFile file = {.lock = -1};

    if (!pool_file_open(location, pool, &file))
        return false;

    AUTO_BUFFER Buffer original = file.text;
    file.text = (Buffer){0};
    return (pool_edit_set(&file.text, &file.document, buffer_slice(&original), name_of(request),
                          "allow", json_object_object_get(request, "allow")) ||
            refuse("Its entry has no \"allow\" of its own to replace.")) &&
           pool_file_commit(&file, location);
}

/* The entry goes first, since only its running pool can delete the package. */
static bool remove_added(const ConfigLocation *location, const char *pool,
                         const Arguments *arguments, json_object *out) {
    CLEANUP(pool_file_clear) PoolFile file = {.lock = -1};

    if (!remove_commands->operate(arguments, out) || !pool_file_open(location, pool, &file))
        return false;
    if (slice_trim(jtext_items(jtext_find(file.document.root, "mcpServers"))).size > 0)
        return true;
    buffer_reset(&file.text);
    buffer_reset(&file.secrets);
    return pool_file_commit(&file, location);
}

/* Before the checks, since an administrator may take the server over during the wait. */
static bool await_other_edits(const Arguments *own) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};
    AUTO_CLOSE int lock = config_location_find(own, false, &location) ? config_lock(&location) : -1;

    return lock >= 0;
}

bool additions_act(const Arguments *own, json_object *request, json_object *out) {
    CLEANUP(config_location_clear) ConfigLocation location = {0};
    Arguments arguments = arguments_for(own, name_of(request), NULL);

    if (!await_other_edits(own) || !open_relay(own, request, &location) ||
        !check(&location.relay, request))
        return false;
    if (is_action(request, "add"))
        return add(own, &location, request, out);

    const char *pool = find_added(&location.relay, name_of(request))->name;
    if (is_action(request, "publish"))
        return publish(&location, pool, request);
    if (is_action(request, "remove"))
        return remove_added(&location, pool, &arguments, out);
    return (is_action(request, "update") ? update_commands : rollback_commands)
        ->operate(&arguments, out);
}
