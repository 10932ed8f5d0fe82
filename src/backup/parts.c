#include "backup/parts.h"

#include <errno.h>
#include <fnmatch.h>

#include "lib/base/path.h"
#include "lib/config/document.h"
#include "lib/config/tokens.h"
#include "lib/control/control.h"

#define PRIVATE "/var/lib/private/mcp-relay"

static const struct {
    const char *name;
    BackupPartKind kind;
    const char *of_service, *of_run;
} state_parts[] = {
    /* It says who has been removed, also while the portal is off. */
    {"portal/logins", PART_WHOLE, "/var/lib/mcp-relay-logins/published/logins",
     PORTAL_NAME "/logins"},
    {"portal", PART_WHOLE, PRIVATE "-portal", PORTAL_NAME},
    {"usage", PART_WHOLE, PRIVATE "-telemetry", TELEMETRY_NAME},
    {"hub", PART_WHOLE, PRIVATE "-hub", HUB_NAME},
    {"sessions", PART_PREFIX, PRIVATE "-sessions/", ""},
    {"pins", PART_PREFIX, "/var/lib/mcp-relay-pins/", ".pins-"},
    {"servers", PART_PREFIX, PRIVATE "-servers/", ".servers/"},
    /* A run's servers have their user's own home, so there it only comes to rest. */
    {"homes", PART_PREFIX, PRIVATE "/", ".homes/"},
};

static bool find_configuration(const BackupHost *host, BackupPart *parts) {
    const char *file = host->has_config_dir ? NULL : host->config;
    AUTO_FREE char *dir = file ? path_dir_of(file) : NULL;

    parts[0] = (BackupPart){"config", PART_WHOLE,
                            host->has_config_dir ? strdup(host->config ?: PKGSYSCONFDIR) : NULL};
    parts[1] = (BackupPart){"config.json", PART_WHOLE, file ? strdup(file) : NULL};
    parts[2] = (BackupPart){"config.env", PART_WHOLE, file ? document_secrets_path(file) : NULL};
    parts[3] = (BackupPart){
        "relay.env", PART_WHOLE,
        dir && strcmp(basename(file), "relay.json") != 0 ? path_join(dir, "relay.env") : NULL};
    parts[4] = (BackupPart){"tokens", PART_WHOLE,
                            host->has_config_dir ? NULL : tokens_path_for(file ?: host->state)};
    return host->has_config_dir ? parts[0].path != NULL
                                : parts[4].path && (!file || (parts[1].path && parts[2].path));
}

int parts_find(const BackupHost *host, BackupPart parts[static BACKUP_PARTS]) {
    BackupPart *part = parts + BACKUP_PARTS - ELEMENTSOF(state_parts);
    bool ok = find_configuration(host, parts);

    for (size_t i = 0; i < ELEMENTSOF(state_parts); i++, part++) {
        AUTO_BUFFER Buffer path = {0};

        if (host->state)
            buffer_printf(&path, "%s/%s", host->state, state_parts[i].of_run);
        else
            buffer_printf(&path, "%s", state_parts[i].of_service);
        *part = (BackupPart){state_parts[i].name, state_parts[i].kind, buffer_take(&path)};
        ok &= part->path != NULL;
    }
    return ok ? 0 : -ENOMEM;
}

const char *parts_path_of(const BackupPart parts[static BACKUP_PARTS], const char *name) {
    for (size_t i = 0; i < BACKUP_PARTS; i++)
        if (strcmp(parts[i].name, name) == 0)
            return parts[i].path;
    return NULL;
}

void parts_clear(BackupPart (*parts)[BACKUP_PARTS]) {
    for (size_t i = 0; i < BACKUP_PARTS; i++)
        free((*parts)[i].path);
}

bool parts_is_cache(const char *name) {
    static const char *const caches[] = {
        "sessions/*/answers",
        "sessions/*/*.draft",
        "hub/*.draft",
        "portal/published",
        "portal/supply-*",
        "portal/logins",
        "portal/*.db-journal",
        "usage/*.db-journal",
        "homes/*/.cache",
        "homes/*/.npm",
        "servers/*/*/spare-layers",
        "servers/*/*/layers/*/work",
        "servers/*/*/users/*/layers/*/work",
        "servers/*/*/removed/*/layers/*/work",
        "servers/*/*/home/.cache",
        "servers/*/*/home/.npm",
        "servers/*/*/users/*/home/.cache",
        "servers/*/*/users/*/home/.npm",
    };

    for (size_t i = 0; i < ELEMENTSOF(caches); i++)
        if (fnmatch(caches[i], name, FNM_PATHNAME) == 0)
            return true;
    return false;
}
