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

/* Moves the node to the end of the list, unlinking it from any list that it is in. */
static inline void list_append(List *list, List *node) {
    list_remove(node);
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

/* Like list_append(), but moves the node to the start. */
static inline void list_prepend(List *list, List *node) {
    list_remove(node);
    list_append(list->next, node);
}

/* Moves all nodes of `from` to `to`, which need not be initialised. */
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

/* Returns the item after `item`, or the first item if `item` is NULL. */
#define LIST_NEXT(list, item, type, member) \
    ((type *)list_item((list), ((item) ? &(item)->member : (list))->next, offsetof(type, member)))

/* The body may remove or free the current item, and no other. */
#define LIST_FOREACH(type, item, list, member) \
    for (type *item = LIST_FIRST(list, type, member), *item##_next; \
         item && (item##_next = list_item((list), item->member.next, offsetof(type, member)), 1); \
         item = item##_next)
