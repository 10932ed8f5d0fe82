/* The front's `hubs` setting: which servers are served together under one URL, and how. */
#pragma once

#include "lib/config/name-rules.h"
#include "lib/json/json-tree.h"

/* The hub that is there unless a server or another hub has its name. */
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

/* For tables of settings. `field` is a HubConfigs. */
void hub_configs_read(Document *d, const char *key, Slice value, void *field);
void hub_configs_clear(HubConfigs *hubs);
void hub_config_clear(HubConfig *hub);

const HubConfig *hub_configs_find(const HubConfigs *hubs, Slice name);
static inline bool hub_config_allows(const HubConfig *hub, const Caller *caller) {
    return !hub->only_allowed || user_patterns_find(hub->allow, caller);
}
bool hub_config_has_server(const HubConfig *hub, const char *server);

/* The front tells the hub's program these settings, with their variables replaced. */
json_object *hub_configs_to_json(const HubConfigs *hubs);

/* Fills a zeroed HubConfigs, HUB_OF_ALL included. It must be cleared also after a failure. */
int hub_configs_from_json(json_object *array, HubConfigs *hubs);
