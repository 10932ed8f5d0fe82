/*
 * The parts of a server's status that survive a pool restart: its failure and its withheld tools.
 * A server with either has a file in status/ below the pool's state directory:
 *
 *   {"format": 1, "server": NAME, "failure": TEXT, "withheld": [DEFINITION, ...],
 *    "lastWorked": DIGEST}
 *
 * "lastWorked" is the digest of the name of the user whose credentials a health check tries first.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"

typedef struct StoredStatus {
    Slice failure;      /* a JSON string, or absent */
    Slice withheld;     /* a JSON array, or absent */
    Digest last_worked; /* zero if there is none */
} StoredStatus;

/* The result points into `text`. It is empty if the file is missing or unusable. */
StoredStatus status_store_read(const char *state_dir, const char *server, Buffer *text);
/* Blocks on the disk. A status with no failure and no withheld tools removes the file. */
int status_store_write(const char *state_dir, const char *server, const StoredStatus *status);
