/* A server's `sandbox` setting. */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/settings.h"
#include "lib/contract/keeper.h"

typedef struct SandboxConfig {
    bool is_on;
    bool is_off_without_auth; /* not configured, so authentication would turn it on */
    char **read, **write;     /* absolute and normalized */
    Network network;
    char **hosts;   /* without "public" */
    char **secrets; /* see contract/egress.h */
} SandboxConfig;

#define SANDBOX_CONFIG_INIT ((SandboxConfig){.network = NETWORK_PUBLIC})

/* A SettingRead callback. Each key replaces the same key from `defaults`. */
void sandbox_config_read(Document *d, const char *key, Slice value, void *field);
void sandbox_config_clear(SandboxConfig *sandbox);
Digest sandbox_config_digest(const SandboxConfig *sandbox);
bool sandbox_config_equal(const SandboxConfig *a, const SandboxConfig *b);

extern const SettingType type_sandbox;
