/*
 * What a server's status must still say after its pool has been restarted: that it fails, and which
 * tools are withheld. A server with either has a file in status/ below the pool's state folder:
 *
 *   {"format": 1, "server": NAME, "failure": TEXT, "withheld": [DEFINITION, ...],
 *    "lastWorked": DIGEST}
 *
 * The last is of the name of the user whose own credentials a check is to try first.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/digest.h"

typedef struct StoredStatus {
    Slice failure;      /* a JSON string, or absent */
    Slice withheld;     /* a JSON array, or absent */
    Digest last_worked; /* zero if there is none */
} StoredStatus;

/* The status borrows from `text`. With no file, or one that cannot be used, it is empty. */
StoredStatus status_store_read(const char *state_dir, const char *server, Buffer *text);
/* An empty one removes the file. */
int status_store_write(const char *state_dir, const char *server, const StoredStatus *status);
