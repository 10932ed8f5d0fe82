/* The four lists that a server may have, and how their pages are put together. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/message.h"

typedef enum ListKind {
    LIST_TOOLS,
    LIST_PROMPTS,
    LIST_RESOURCES,
    LIST_TEMPLATES,
    LIST_KINDS
} ListKind;

/* A set of lists has a bit for each. */
#define LIST_BIT(kind) (1U << (kind))
#define LISTS_ALL (LIST_BIT(LIST_KINDS) - 1)

#define LISTS_FOREACH(kind, set) \
    for (ListKind kind = 0; kind < LIST_KINDS; kind++) \
        if ((set)&LIST_BIT(kind))

typedef struct ListNames {
    const char *method;
    const char *key;        /* of the array in its result */
    const char *item_key;   /* of the member that identifies an item */
    const char *capability; /* also the NAME in notifications/NAME/list_changed */
} ListNames;

extern const ListNames list_names[LIST_KINDS];

/* Returns LIST_KINDS if the method is not a list method. */
ListKind list_kind_named(Slice method);
ListKind list_kind_of(const Message *request);

unsigned lists_offered(Slice capabilities);
unsigned lists_changed_by(const Message *notification);

/* Templates have no list_changed notification of their own, so they map to resources. */
static inline unsigned lists_to_announce(unsigned set) {
    return (set & ~LIST_BIT(LIST_TEMPLATES)) | (set & LIST_BIT(LIST_TEMPLATES)) >> 1;
}

/* `subscription` is the id of the subscriptions/listen request to tag it with, or absent. */
void list_write_change(Buffer *out, ListKind kind, Slice subscription);

#define LIST_PAGES_MAX 1000
#define LIST_SIZE_MAX (16 * MIB)

/* Accumulates the pages of one list. Zero-initialize it. */
typedef struct ListPages {
    size_t n_pages;
    Buffer others;  /* the members of the first page, except its items and its cursor */
    Buffer items;   /* with commas between */
    Buffer cursors; /* a hash of each cursor followed, to detect loops */
} ListPages;

/*
 * Adds one page, and sets *cursor if there is a next page. Returns -EBADMSG if the result holds no
 * list, or -E2BIG if the list is too large or the cursors loop; the pages so far are then kept.
 */
int list_pages_add(ListPages *p, ListKind kind, Slice result, Slice *cursor);

/* Writes all pages as a single unpaginated result. */
void list_pages_write(Buffer *out, const ListPages *p, ListKind kind);
void list_pages_clear(ListPages *p);
