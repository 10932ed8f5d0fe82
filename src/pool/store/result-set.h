/* The results that a pool holds, each once, however many people or kinds of client get it. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/table.h"

typedef struct ResultSet ResultSet;

/* A server's list or initialize result, as JSON. Its text never changes. */
typedef struct SharedResult {
    ResultSet *set;
    TableEntry entry;
    Digest digest;
    size_t references, size;
    bool is_on_disk;
    char text[];
} SharedResult;

/* Zeroed, it is empty. */
struct ResultSet {
    Table by_digest;
    size_t size;
    /* Optional: called just before a result that `is_on_disk` is freed. */
    void (*dropped)(ResultSet *set, const SharedResult *result);
};

/* Both return a new reference, or NULL: if out of memory, or if there is no such result. */
SharedResult *result_set_add(ResultSet *set, Slice text);
SharedResult *result_set_find(ResultSet *set, const Digest *digest);
void shared_result_unref(SharedResult **result);

/* Absent for NULL. */
static inline Slice shared_result_text(const SharedResult *result) {
    return result ? (Slice){result->text, result->size} : SLICE_NONE;
}
