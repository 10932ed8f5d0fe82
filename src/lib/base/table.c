#include "lib/base/table.h"

static TableEntry **table_bucket(Table *t, uint64_t key) {
    return t->buckets ? &t->buckets[key & t->mask] : &t->only_bucket;
}

static void table_link(Table *t, TableEntry *entry) {
    TableEntry **bucket = table_bucket(t, entry->key);

    entry->next = *bucket;
    *bucket = entry;
}

/* If out of memory, the chains just get longer. */
static void table_grow(Table *t) {
    size_t n_buckets = 4 * (t->mask + 1);
    Table grown = {
        .buckets = calloc(n_buckets, sizeof(TableEntry *)),
        .mask = n_buckets - 1,
        .count = t->count,
    };

    if (!grown.buckets)
        return;
    for (size_t i = 0; i <= t->mask; i++)
        for (TableEntry *entry = *table_bucket(t, i), *next; entry; entry = next) {
            next = entry->next;
            table_link(&grown, entry);
        }
    free(t->buckets);
    *t = grown;
}

void table_insert(Table *t, TableEntry *entry, uint64_t key) {
    if (t->count > t->mask + 3)
        table_grow(t);
    entry->key = key;
    table_link(t, entry);
    t->count++;
}

void table_remove(Table *t, TableEntry *entry) {
    for (TableEntry **at = table_bucket(t, entry->key); *at; at = &(*at)->next)
        if (*at == entry) {
            *at = entry->next;
            t->count--;
            return;
        }
}

void *table_find_item(Table *t, uint64_t key, size_t offset) {
    for (TableEntry *entry = *table_bucket(t, key); entry; entry = entry->next)
        if (entry->key == key)
            return (char *)entry - offset;
    return NULL;
}

void table_clear(Table *t) {
    free(t->buckets);
    *t = (Table){0};
}
