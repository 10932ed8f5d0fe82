/* The settings of the front: relay.json, or the "relay" key of a single pool file. */
#pragma once

#include "lib/config/auth-config.h"
#include "lib/config/hub-config.h"
#include "lib/config/settings.h"
#include "lib/contract/edge.h"

typedef enum KeepaliveStyle { KEEPALIVE_COMMENT, KEEPALIVE_EVENT } KeepaliveStyle;

typedef struct FrontConfig {
    char **hosts, **origins;
    char *public_url; /* without a trailing slash */
    char *default_server;
    char *registry; /* for the search and add commands; without a trailing slash */
    usec_t keepalive;
    KeepaliveStyle keepalive_style;
    size_t max_message_size;
    AuthConfig auth;
    bool audit;
    usec_t record_keep;
    uint64_t record_size;
    bool has_otlp, has_notify; /* see telemetry-config.h */
    NodeTag node;
    HubConfigs hubs;
    char **digests; /* see settings_take_digests() */
} FrontConfig;

/* Fills a zeroed FrontConfig. If `object` is absent, it gets the defaults. */
void front_config_read(Document *d, Slice object, FrontConfig *config);
/* For reading the pool files, which happens before the front's settings are parsed. */
bool front_config_requires_auth(Slice object);
void front_config_clear(FrontConfig *config);

extern const SettingType type_front;
