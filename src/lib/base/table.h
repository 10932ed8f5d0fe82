/*
 * An intrusive hash table. Keys are counters or random numbers that the relay generates, never
 * values that a peer chose, so their low bits serve as the hash. A zeroed Table is empty.
 */
#pragma once

#include "lib/base/macro.h"

typedef struct TableEntry {
    struct TableEntry *next;
    uint64_t key;
} TableEntry;

typedef struct Table {
    TableEntry **buckets;
    TableEntry *only_bucket; /* until `buckets` exists, so that an insert cannot fail */
    size_t mask, count;
} Table;

void table_insert(Table *t, TableEntry *entry, uint64_t key);

/* Does nothing if the entry is not in the table. */
void table_remove(Table *t, TableEntry *entry);
void *table_find_item(Table *t, uint64_t key, size_t offset);
void table_clear(Table *t);

#define TABLE_FIND(table, key, type, member) \
    ((type *)table_find_item((table), (key), offsetof(type, member)))
