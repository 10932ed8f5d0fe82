#include "lib/config/hub-config.h"

#include <errno.h>
#include <syslog.h>

#include "lib/base/strv.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define NAME_SIZE_MAX 64

void hub_config_clear(HubConfig *hub) {
    free(hub->name);
    free(hub->instructions);
    name_rules_clear(&hub->servers);
    name_rules_clear(&hub->tools);
    strv_clear(&hub->allow);
    *hub = (HubConfig){0};
}

void hub_configs_clear(HubConfigs *hubs) {
    while (hubs->count > 0)
        hub_config_clear(&hubs->all[--hubs->count]);
    free(TAKE_PTR(hubs->all));
}

/* Returns NULL if out of memory. */
static HubConfig *hub_configs_add(HubConfigs *hubs, const char *name) {
    HubConfig *grown = reallocarray(hubs->all, hubs->count + 1, sizeof *grown);

    if (!grown)
        return NULL;
    hubs->all = grown;
    grown[hubs->count] = (HubConfig){.name = strdup(name)};
    return grown[hubs->count].name ? &grown[hubs->count++] : NULL;
}

static void read_servers(Document *d, const char *key, Slice value, void *field) {
    NameRules *servers = field;

    if (!jtext_is_string(value)) {
        name_rules_read(d, key, value, servers);
        return;
    }
    servers->only_allowed = true;
    setting_one_or_list(d, key, value, glob_check, &servers->allow);
}

static void read_allow(Document *d, const char *key, Slice value, void *field) {
    HubConfig *hub = field;

    hub->only_allowed = !slice_is(value, "null");
    setting_one_or_list(d, key, value, user_pattern_check, &hub->allow);
}

static void read_instructions(Document *d, const char *key, Slice value, void *field) {
    *(char **)field = slice_is(value, "null") ? NULL : document_text(d, key, value);
}

static const SettingType type_servers = {"filter", SCHEMA_OF("string"), .also = &type_name_rules};

static const Setting hub_settings[] = {
    {"servers", read_servers, offsetof(HubConfig, servers), .type = &type_servers,
     .default_help = "all", .help = "Its members, by their names."},
    {"tools", name_rules_read, offsetof(HubConfig, tools), .type = &type_name_rules,
     .default_help = "all",
     .help = "By the names that the hub lists. No other name can then be called. The servers' own "
             "URLs and other hubs stay as open as they were."},
    {"allow", read_allow, 0, .type = &type_one_or_list, .default_help = "everyone",
     .see = "authorization.md#user-patterns", .help = "User patterns: who may use it."},
    {"search", setting_bool, offsetof(HubConfig, search), .type = &type_boolean,
     .default_help = "`false`", .see = "hubs.md#tool-search",
     .help = "Lists three tools that search and call the others, in place of them all."},
    {"instructions", read_instructions, offsetof(HubConfig, instructions), .type = &type_word,
     .help = "Text for the model, which goes before the members' own."},
    {0},
};

static const SettingType type_hub = {"object", .tables = {hub_settings}, .title = "A hub"};
const SettingType type_hubs = {"object", .value = &type_hub, .value_name = "NAME"};

void hub_configs_read(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members =
        members_of(d, key, slice_is(value, "null") ? SLICE("{}") : value);

    hub_configs_clear(field);
    for (ConfigMember m; members_next(&members, &m);) {
        size_t size = strspn(m.key, NAME_CHARACTERS);
        HubConfig *hub = hub_configs_add(field, m.key);

        if (!document_allocated(d, hub))
            return;
        if (size == 0 || size > NAME_SIZE_MAX || m.key[size])
            document_error(d, m.place,
                           "%s: a hub's name may have up to %d letters, digits, '-' and '_'", key,
                           NAME_SIZE_MAX);
        settings_read_strictly(d, hub_settings, m.key, m.value, hub);
    }
}

const HubConfig *hub_configs_find(const HubConfigs *hubs, Slice name) {
    for (size_t i = 0; i < hubs->count; i++)
        if (slice_is(name, hubs->all[i].name))
            return &hubs->all[i];
    return NULL;
}

bool hub_config_has_server(const HubConfig *hub, const char *server) {
    return (!hub->servers.only_allowed || strv_find_glob(hub->servers.allow, server, 0)) &&
           !strv_find_glob(hub->servers.deny, server, 0);
}

/* An empty list allows nothing, so the key is omitted if everything is allowed. */
static bool put_allowed(json_object *out, const char *key, char *const *list, bool only_allowed) {
    return !only_allowed || jtree_put_strv(out, key, list);
}

json_object *hub_configs_to_json(const HubConfigs *hubs) {
    AUTO_JTREE json_object *array = json_object_new_array();

    for (size_t i = 0; i < hubs->count; i++) {
        const HubConfig *hub = &hubs->all[i];
        json_object *out = jtree_add_object(array, NULL);

        if (!jtree_put_bytes(out, "name", slice_of(hub->name)) ||
            !jtree_put_bytes(out, "instructions", slice_of(hub->instructions ?: "")) ||
            !jtree_put_bool(out, "search", hub->search) ||
            !put_allowed(out, "allow", hub->allow, hub->only_allowed) ||
            !put_allowed(out, "allowServers", hub->servers.allow, hub->servers.only_allowed) ||
            !jtree_put_strv(out, "denyServers", hub->servers.deny) ||
            !put_allowed(out, "allowTools", hub->tools.allow, hub->tools.only_allowed) ||
            !jtree_put_strv(out, "denyTools", hub->tools.deny))
            return NULL;
    }
    return TAKE_PTR(array);
}

static bool take_allowed(json_object *in, const char *key, char ***list, bool *only_allowed) {
    *only_allowed = jtree_member(in, key, json_type_array);
    return jtree_get_strv(in, key, list);
}

int hub_configs_from_json(json_object *array, HubConfigs *hubs) {
    JTREE_FOREACH(in, array) {
        HubConfig *hub = hub_configs_add(hubs, jtree_get_string(in, "name"));

        if (!hub || !(hub->instructions = strdup(jtree_get_string(in, "instructions"))) ||
            !take_allowed(in, "allow", &hub->allow, &hub->only_allowed) ||
            !take_allowed(in, "allowServers", &hub->servers.allow, &hub->servers.only_allowed) ||
            !jtree_get_strv(in, "denyServers", &hub->servers.deny) ||
            !take_allowed(in, "allowTools", &hub->tools.allow, &hub->tools.only_allowed) ||
            !jtree_get_strv(in, "denyTools", &hub->tools.deny))
            return -ENOMEM;
        hub->search = jtree_get_bool(in, "search");
    }
    return hub_configs_find(hubs, SLICE(HUB_OF_ALL)) || hub_configs_add(hubs, HUB_OF_ALL) ? 0
                                                                                          : -ENOMEM;
}
