#include "backup/parts.h"

#include <errno.h>

#include "lib/base/path.h"
#include "lib/config/document.h"
#include "lib/config/tokens.h"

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
    BackupPart *part = parts + CONFIG_PARTS;
    bool ok = find_configuration(host, parts);

    for (StorageId id = 0; id < STORAGE_COUNT; id++, part++) {
        const StoragePart *stored = &storage_parts[id];

        *part =
            (BackupPart){stored->backup_name ?: "", stored->is_per_pool ? PART_PREFIX : PART_WHOLE,
                         stored->backup_name ? storage_path(id, host->state, NULL) : NULL};
        ok &= part->path || !stored->backup_name;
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
