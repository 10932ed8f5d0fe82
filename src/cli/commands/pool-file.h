/* A pool file and its .env file, while a command changes them. Each function logs its failure. */
#pragma once

#include "cli/common/config-location.h"

typedef struct PoolFile {
    char *pool, *path, *secrets_path;
    Buffer bytes, secret_bytes; /* as they were found */
    Buffer text, secrets;       /* decoded, and then as they are to be */
    Report report;
    Document document; /* of what was found */
    int lock;
} PoolFile;

/* Another command that edits the configuration waits until it is cleared. One that is missing is
 * empty. */
bool pool_file_open(const ConfigLocation *location, const char *pool, PoolFile *file);
void pool_file_clear(PoolFile *file);

/* As pool_source_put(), with what it is to be. */
void pool_file_put(const PoolFile *file, json_object *request);

/* Saves it, and has the relay reload. If that is refused, the files are put back. */
bool pool_file_commit(const PoolFile *file, const ConfigLocation *location);
