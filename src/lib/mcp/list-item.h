/*
 * Holds an item of a list to the types that MCP gives its members. The official clients refuse a
 * whole list over one item, and in a hub that list is every server's.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/list.h"

typedef struct ItemDefect {
    const char *key; /* of the first member that is at fault; NULL if the item is fine */
    bool is_fatal;   /* it lacks a name, and so must be left out */
} ItemDefect;

/* Writes it, unless `out` is NULL, without each optional member that is at fault, and with an input
 * schema. */
ItemDefect list_item_repair(Buffer *out, ListKind kind, Slice item);
