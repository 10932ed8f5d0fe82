#include "lib/config/storage.h"

#include <fnmatch.h>

#include "lib/base/buffer.h"
#include "lib/contract/portal.h"

/* Where systemd keeps the StateDirectory= and CacheDirectory= of a unit with DynamicUser=. */
#define STATE "/var/lib/private/"
#define CACHE "/var/cache/private/"

/* A pool's name has no dot, so these names in a run's directory cannot clash with a pool's. */
const StoragePart storage_parts[STORAGE_COUNT] = {
    /* Records which users have been removed, which matters even while the portal is off. */
    [STORAGE_LOGINS] = {"portal/" LOGINS_FILE, false,
                        "/var/lib/mcp-relay-logins/published/" LOGINS_FILE, ".portal/" LOGINS_FILE},
    [STORAGE_PORTAL] = {"portal", false, STATE "mcp-relay-portal", ".portal"},
    [STORAGE_USAGE] = {"usage", false, STATE "mcp-relay-telemetry", ".telemetry"},
    [STORAGE_HUB] = {"hub", false, STATE "mcp-relay-hub", ".hub"},
    [STORAGE_SESSIONS] = {"sessions", true, STATE "mcp-relay-sessions/", ""},
    [STORAGE_PINS] = {"pins", true, "/var/lib/mcp-relay-pins/", ".pins-"},
    [STORAGE_SERVERS] = {"servers", true, STATE "mcp-relay-servers/", ".servers/"},
    /* A run's servers use its user's own home directory, so only a restore fills this. */
    [STORAGE_HOMES] = {"homes", true, STATE "mcp-relay/", ".homes/"},
    [STORAGE_PACKAGES] = {NULL, true, CACHE "mcp-relay-servers/", ".caches/"},
    [STORAGE_KEYS] = {NULL, false, CACHE "mcp-relay-keys", ".keys"},
};

char *storage_path(StorageId id, const char *state, const char *pool) {
    AUTO_BUFFER Buffer path = {0};

    if (state)
        buffer_printf(&path, "%s/%s%s", state, storage_parts[id].of_run, pool ?: "");
    else
        buffer_printf(&path, "%s%s", storage_parts[id].of_service, pool ?: "");
    return buffer_take(&path);
}

bool storage_is_cache(const char *name) {
    static const char *const caches[] = {
        "sessions/*/answers",
        "sessions/*/*.draft",
        "hub/*.draft",
        "portal/published",
        "portal/supply-*",
        "portal/logins",
        "portal/*.db-journal",
        "portal/*.lock",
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
