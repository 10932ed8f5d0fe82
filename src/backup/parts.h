/*
 * Where each part of an archive lies on this host. The names in an archive are the same for the
 * service and for a run, so either can be restored as the other.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/config/storage.h"

typedef struct BackupHost {
    const char *config, *state; /* of a run, as absolute paths; both NULL for the service */
    bool has_config_dir;
    const char *runtime;  /* of the relay that runs there, or NULL */
    const char *database; /* the URL of its PostgreSQL, or NULL */
} BackupHost;

typedef enum BackupPartKind {
    PART_WHOLE,  /* a file or a folder at `path` */
    PART_PREFIX, /* one for each pool, whose name follows `path` */
} BackupPartKind;

typedef struct BackupPart {
    const char *name;
    BackupPartKind kind;
    char *path; /* NULL if this host has no place for it */
} BackupPart;

#define CONFIG_PARTS 5
#define BACKUP_PARTS (CONFIG_PARTS + STORAGE_COUNT)

/* The first is the folder of configuration. The paths must be freed also after a failure. */
int parts_find(const BackupHost *host, BackupPart parts[static BACKUP_PARTS]);
/* NULL if this host has no place for it. */
const char *parts_path_of(const BackupPart parts[static BACKUP_PARTS], const char *name);
void parts_clear(BackupPart (*parts)[BACKUP_PARTS]);
