/* The front's `hubs` setting: which servers are served together under one URL, and how. */
#pragma once

#include "lib/config/name-rules.h"
#include "lib/config/settings.h"
#include "lib/json/json-tree.h"

/* The implicit hub of all servers. It exists unless a server or another hub has this name. */
#define HUB_OF_ALL "all"

typedef struct HubConfig {
    char *name;
    NameRules servers;
    NameRules tools; /* by their names in the hub */
    char **allow;
    bool only_allowed;
    bool search;
    char *instructions;
} HubConfig;

typedef struct HubConfigs {
    HubConfig *all;
    size_t count;
} HubConfigs;

/* A SettingRead callback. `field` is a HubConfigs. */
void hub_configs_read(Document *d, const char *key, Slice value, void *field);
void hub_configs_clear(HubConfigs *hubs);
void hub_config_clear(HubConfig *hub);

const HubConfig *hub_configs_find(const HubConfigs *hubs, Slice name);
static inline bool hub_config_allows(const HubConfig *hub, const Caller *caller) {
    return !hub->only_allowed || user_patterns_find(hub->allow, caller);
}
bool hub_config_has_server(const HubConfig *hub, const char *server);

/* The settings as the front sends them to mcp-relay-hub, with variables expanded. */
json_object *hub_configs_to_json(const HubConfigs *hubs);

/* Fills a zeroed HubConfigs, including HUB_OF_ALL. It must be cleared even on failure. */
int hub_configs_from_json(json_object *array, HubConfigs *hubs);

extern const SettingType type_hubs;
