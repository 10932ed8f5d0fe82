/*
 * The definitions of tools that are trusted, for the servers with `pin`.
 *
 * They are in a file that only grows, with a JSON object on each line: first its "format", and then
 * a "server" and its "tools" for each approval. The pool has the file only as a descriptor, which
 * root has opened, so the servers cannot write to it although they have the pool's user.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/list.h"
#include "lib/base/table.h"

#define PINS_FORMAT 1

typedef struct PinStore {
    int fd; /* with none, approvals last as long as the pool */
    size_t size;
    int error; /* what is wrong with the file; then nothing is trusted at first sight */
    Table by_digest;
    List all;
} PinStore;

void pin_store_init(PinStore *store);
void pin_store_clear(PinStore *store);

/* Replaces all that it holds with what the file has. Takes the descriptor, or a negative errno. */
void pin_store_open(PinStore *store, int fd);

/* Whether the server's tools have been seen before. */
bool pin_store_knows(PinStore *store, const char *server);

/* The same for any spacing and order of keys, and for no other server. */
Digest pin_digest(const char *server, Slice tool);
bool pin_store_trusts(PinStore *store, const Digest *tool);

/* The latest that was approved under a name, which is a JSON value; or absent. */
Slice pin_store_latest(PinStore *store, const char *server, Slice name);

/* `tools` is a JSON array. It returns once that is on the disk, and changes nothing if it fails. */
int pin_store_approve(PinStore *store, const char *server, Slice tools);
