/*
 * Where each part of an archive lies on this host. The names in an archive are the same for the
 * service and for a run, so either can be restored as the other.
 */
#pragma once

#include "base/buffer.h"

typedef struct Host {
    const char *config, *state; /* of a run, as absolute paths; both NULL for the service */
    bool has_config_folder;
    const char *runtime;  /* of the relay that runs there, or NULL */
    const char *database; /* the URL of its PostgreSQL, or NULL */
} Host;

typedef enum PartKind {
    PART_WHOLE,  /* a file or a folder at `path` */
    PART_PREFIX, /* one for each pool, whose name follows `path` */
} PartKind;

typedef struct Part {
    const char *name;
    PartKind kind;
    char *path; /* NULL if this host has no place for it */
} Part;

#define PARTS 13

/* The first is the folder of configuration. The paths must be freed also after a failure. */
int parts_find(const Host *host, Part parts[static PARTS]);
/* NULL if this host has no place for it. */
const char *parts_path_of(const Part parts[static PARTS], const char *name);
void parts_clear(Part (*parts)[PARTS]);

/* Whether what has that name in an archive can be made again, and so is left out. */
bool parts_is_cache(const char *name);
