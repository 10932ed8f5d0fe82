/*
 * Maps each part of an archive to its path on this host. The names in an archive are the same for
 * the service and for a run, so either can be restored as the other.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/config/storage.h"

typedef struct BackupHost {
    const char *config, *state; /* a run's, as absolute paths; both NULL for the service */
    bool has_config_dir;
    const char *runtime;  /* the runtime directory if the relay is running, or NULL */
    const char *database; /* the PostgreSQL URL, or NULL */
} BackupHost;

typedef enum BackupPartKind {
    PART_WHOLE,  /* a file or a directory at `path` */
    PART_PREFIX, /* one for each pool, at `path` followed by the pool's name */
} BackupPartKind;

typedef struct BackupPart {
    const char *name;
    BackupPartKind kind;
    char *path; /* NULL if this host has no place for it */
} BackupPart;

#define CONFIG_PARTS 5
#define BACKUP_PARTS (CONFIG_PARTS + STORAGE_COUNT)

/* parts[0] is the configuration directory. Call parts_clear() even after a failure. */
int parts_find(const BackupHost *host, BackupPart parts[static BACKUP_PARTS]);
/* Returns NULL if this host has no place for the named part. */
const char *parts_path_of(const BackupPart parts[static BACKUP_PARTS], const char *name);
void parts_clear(BackupPart (*parts)[BACKUP_PARTS]);
