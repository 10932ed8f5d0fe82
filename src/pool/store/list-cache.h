/*
 * What servers have answered to the handshake and to the lists, in memory and in a folder.
 *
 * It is only ever a saving: a record that is lost, damaged or too old costs one start. Each is a
 * JSON object with a "format", and every format that has been released has a fixture in the tests.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/mcp/list.h"

#define LIST_CACHE_FORMAT 1

/* A record has a part for each list, and this one. */
#define PART_INIT_RESULT LIST_KINDS

/* Stands for the result of a list that the server does not have. */
#define NO_SUCH_LIST "null"

typedef struct ListCache ListCache;
typedef struct ListCacheEntry ListCacheEntry;

/* What answers may depend on. */
typedef struct ListCacheKey {
    const char *server;
    Digest source;  /* the server's entry, and the caller's credentials */
    Digest profile; /* what the client has said of itself */
} ListCacheKey;

/* Reads the folder, which is made when there is something to write. With none, all is in memory. */
int list_cache_new(const char *dir, ListCache **cache);

/* Returns once all has been written. */
void list_cache_free(ListCache **cache);

/* NULL if nothing is known. It is valid until the store is changed, or the loop runs. */
const ListCacheEntry *list_cache_find(ListCache *cache, const ListCacheKey *key);

/* A result, NO_SUCH_LIST, or absent if that part is not known. The greeting always is. */
Slice list_cache_entry_part(const ListCacheEntry *entry, ListKind part);
bool list_cache_entry_is_modern(const ListCacheEntry *entry);

/* Of the record that was last used among those with that part, whatever its profile is. */
Slice list_cache_find_part(const ListCache *cache, const ListCacheKey *key, ListKind part);

typedef struct ListCacheUpdate {
    ListKind part;
    Slice result; /* absent to forget a list */
    bool is_modern;
    bool has_secret; /* then the record stays in memory */
} ListCacheUpdate;

/* A list is kept only beside a greeting. */
void list_cache_put(ListCache *cache, const ListCacheKey *key, const ListCacheUpdate *answer);

/* All of a server's, or with a `source` only those from it. */
void list_cache_forget(ListCache *cache, const char *server, const Digest *source);

/* For the fuzzer: whether the text would be taken for a record. */
bool list_cache_load_text(ListCache *cache, Slice text);
