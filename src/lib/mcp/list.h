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

typedef struct ListWords {
    const char *method;
    const char *key;        /* of the array in its result */
    const char *item_key;   /* of what names an item */
    const char *capability; /* which is also the word in its notification of a change */
} ListWords;

extern const ListWords list_words[LIST_KINDS];

/* LIST_KINDS if the method is no list's. */
ListKind list_kind_named(Slice method);
ListKind list_kind_of(const Message *request);

unsigned lists_offered(Slice capabilities);
unsigned lists_changed_by(const Message *notification);

/* Templates have no notification of their own, so a set with them gets that of the resources. */
static inline unsigned lists_to_announce(unsigned set) {
    return (set & ~LIST_BIT(LIST_TEMPLATES)) | (set & LIST_BIT(LIST_TEMPLATES)) >> 1;
}

/* `subscription` is the id of the listen that it is for, or absent. */
void list_write_change(Buffer *out, ListKind kind, Slice subscription);

#define LIST_PAGES_MAX 1000
#define LIST_SIZE_MAX (16 * MIB)

/* A zeroed one has had no page. */
typedef struct ListPages {
    size_t n_pages;
    Buffer others;  /* the members of the first page, but for its items and its cursor */
    Buffer items;   /* with commas between */
    Buffer cursors; /* a hash of each that has been followed */
} ListPages;

/*
 * Adds a result, and gives the cursor of the next page if there is one. -EBADMSG if it holds no
 * list. After -E2BIG, which also stands for cursors that run in a circle, the pages so far are
 * kept.
 */
int list_pages_add(ListPages *p, ListKind kind, Slice result, Slice *cursor);

/* As the result of a server that has it all on one page. */
void list_pages_write(Buffer *out, const ListPages *p, ListKind kind);
void list_pages_clear(ListPages *p);
