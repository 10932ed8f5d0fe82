/* The settings of the front: relay.json, or the "relay" key of a single pool file. */
#pragma once

#include "lib/config/auth-config.h"
#include "lib/config/hub-config.h"
#include "lib/contract/edge.h"

typedef enum KeepaliveStyle { KEEPALIVE_COMMENT, KEEPALIVE_EVENT } KeepaliveStyle;

typedef struct FrontConfig {
    char **hosts, **origins;
    char *public_url; /* without a slash at the end */
    char *default_server;
    char *registry; /* for search and add; without a slash at the end */
    usec_t keepalive;
    KeepaliveStyle keepalive_style;
    size_t max_message_size;
    AuthConfig auth;
    bool audit;
    bool has_otlp; /* see telemetry-config.h */
    NodeTag node;
    HubConfigs hubs;
    char **digests; /* see settings_take_digests() */
} FrontConfig;

/* Fills a zeroed FrontConfig. With an absent `object`, it gets the defaults. */
void front_config_read(Document *d, Slice object, FrontConfig *config);
/* For the pool files, which are read first. */
bool front_config_requires_auth(Slice object);
void front_config_clear(FrontConfig *config);
