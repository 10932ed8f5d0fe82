/* Intrusive circular lists. An unlinked node points at itself, so removing it twice is harmless. */
#pragma once

#include "lib/base/macro.h"

typedef struct List {
    struct List *next, *prev;
} List;

#define LIST_INIT(list) \
    { &(list), &(list) }

static inline void list_init(List *list) {
    list->next = list->prev = list;
}

static inline bool list_empty(const List *list) {
    return list->next == list;
}

static inline bool list_linked(const List *node) {
    return node->next != node;
}

static inline void list_remove(List *node) {
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

/* Moves the node to the end of the list, from wherever it was. */
static inline void list_append(List *list, List *node) {
    list_remove(node);
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

/* The same, to its beginning. */
static inline void list_prepend(List *list, List *node) {
    list_remove(node);
    list_append(list->next, node);
}

/* Makes `to`, which need not be initialised, the head of all that `from` holds. */
static inline void list_take_all(List *to, List *from) {
    list_init(to);
    list_append(from, to);
    list_remove(from);
}

static inline void *list_item(const List *list, List *node, size_t offset) {
    return node == list ? NULL : (char *)node - offset;
}

#define LIST_FIRST(list, type, member) \
    ((type *)list_item((list), (list)->next, offsetof(type, member)))

/* The item after that one, or with NULL the first. */
#define LIST_NEXT(list, item, type, member) \
    ((type *)list_item((list), ((item) ? &(item)->member : (list))->next, offsetof(type, member)))

/* The body may remove or free the current item, and no other. */
#define LIST_FOREACH(type, item, list, member) \
    for (type *item = LIST_FIRST(list, type, member), *item##_next; \
         item && (item##_next = list_item((list), item->member.next, offsetof(type, member)), 1); \
         item = item##_next)
