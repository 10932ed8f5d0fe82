/*
 * The approved tool definitions of the servers with `pin`.
 *
 * They are in an append-only file with one JSON object on each line: first the "format", and then a
 * "server" and its "tools" for each approval. An installed pool gets the file only as a descriptor
 * that root has opened, so the servers cannot write to it although they run as the pool's user.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/list.h"
#include "lib/base/table.h"

#define PINS_FORMAT 1

typedef struct PinStore {
    int fd; /* if -1, approvals last only as long as the pool */
    size_t size;
    int error; /* negative errno if the file is bad; then nothing is trusted on first use */
    Table by_digest;
    List all;
} PinStore;

void pin_store_init(PinStore *store);
void pin_store_clear(PinStore *store);

/* Replaces the contents with the file's. Takes ownership of `fd`, which may be a negative errno. */
void pin_store_open(PinStore *store, int fd);

/* Returns true if the server's tools have been seen before, or if the file is bad. */
bool pin_store_knows(PinStore *store, const char *server);

/* The digest ignores whitespace and key order, and differs between servers. */
Digest pin_digest(const char *server, Slice tool);
bool pin_store_trusts(PinStore *store, const Digest *tool);

/* Returns the definition last approved under `name`, which is a JSON value; or absent. */
Slice pin_store_latest(PinStore *store, const char *server, Slice name);

/* `tools` is a JSON array. Blocks until it is on disk. If the write fails, nothing is approved. */
int pin_store_approve(PinStore *store, const char *server, Slice tools);
