/* A pool file and its .env file, while a command changes them. Each function logs its failure. */
#pragma once

#include "cli/common/config-location.h"

typedef struct PoolFile {
    char *pool, *path, *secrets_path;
    Buffer bytes, secret_bytes; /* as read from disk */
    Buffer text, secrets;       /* decoded, then edited */
    Report report;
    Document document; /* parsed from the original bytes */
    int lock;
} PoolFile;

/* Waits for other editing commands, and keeps them out until the descriptor is closed. */
int config_lock(const ConfigLocation *location);

/* Keeps the file's owner and mode, and writes through a symlink. Empty content removes the file. */
bool config_save(const char *path, const Buffer *content, const Buffer *present);

/* Returns true if the relay would accept the files as they are on disk. */
bool config_is_valid(const ConfigLocation *location);

/* Takes that lock until pool_file_clear(). A missing file is read as empty. */
bool pool_file_open(const ConfigLocation *location, const char *pool, PoolFile *file);
void pool_file_clear(PoolFile *file);

/* Like pool_source_put(), but with the edited text. */
void pool_file_put(const PoolFile *file, json_object *request);

/* Saves both files, and reloads the relay. Restores them if the new configuration is invalid. */
bool pool_file_commit(const PoolFile *file, const ConfigLocation *location);
