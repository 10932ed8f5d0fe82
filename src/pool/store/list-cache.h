/*
 * The list cache: servers' initialize results and lists, in memory and in a directory.
 *
 * It is only an optimization: a record that is lost, damaged or too old costs one process start.
 * Each file is a JSON object with a "format", and every released format has a test fixture. A
 * record names its results by their SHA-256, and each of those has a file of its own, so that equal
 * ones are stored once. In format 1, a record holds its results.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/mcp/list.h"
#include "pool/store/result-set.h"

#define LIST_CACHE_FORMAT 2

/* A record has one part for each list, and this part for the initialize result. */
#define PART_INIT_RESULT LIST_KINDS
#define PARTS (PART_INIT_RESULT + 1)

/* Stands for the result of a list that the server does not have. */
#define NO_SUCH_LIST "null"

typedef struct ListCache ListCache;
typedef struct ListCacheEntry ListCacheEntry;

/* What a server's results may depend on. */
typedef struct ListCacheKey {
    const char *server;
    Digest source;  /* the server's entry, and the caller's credentials */
    Digest profile; /* the client's revision and capabilities */
} ListCacheKey;

/* Loads `dir`, which is created at the first write. With NULL, the cache is only in memory. */
int list_cache_new(const char *dir, ListCache **cache);

/* Blocks until everything has been written. */
void list_cache_free(ListCache **cache);

/* Returns NULL on a miss. The entry is valid until the cache changes or the event loop runs. */
const ListCacheEntry *list_cache_find(ListCache *cache, const ListCacheKey *key);

/* Returns a result, NO_SUCH_LIST, or absent if not cached. PART_INIT_RESULT is never absent. */
Slice list_cache_entry_part(const ListCacheEntry *entry, ListKind part);
const SharedResult *list_cache_entry_result(const ListCacheEntry *entry, ListKind part);
bool list_cache_entry_is_modern(const ListCacheEntry *entry);

/* Returns the part from the most recently used record that has it, ignoring the key's profile. */
Slice list_cache_find_part(ListCache *cache, const ListCacheKey *key, ListKind part);

/* For results that are held elsewhere too. They must be released before the cache is freed. */
ResultSet *list_cache_results(ListCache *cache);

typedef struct ListCacheUpdate {
    ListKind part;
    Slice result; /* absent to forget a list */
    bool is_modern;
    bool has_secret; /* if set, the record is not written to disk */
} ListCacheUpdate;

/* A list is stored only if its record already has an initialize result. */
void list_cache_put(ListCache *cache, const ListCacheKey *key, const ListCacheUpdate *answer);

/* Removes all of a server's records, or with a `source` only those with that source. */
void list_cache_forget(ListCache *cache, const char *server, const Digest *source);

/* For the fuzzer: loads the text, and returns true if it is accepted as a record. */
bool list_cache_load_text(ListCache *cache, Slice text);
