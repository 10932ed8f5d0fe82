/*
 * Holds an item of a list to the types that MCP gives its members. The official clients refuse a
 * whole list over one item, and in a hub that list is every server's.
 */
#pragma once

#include "base/buffer.h"
#include "protocol/mcp/list.h"

typedef struct ItemSlip {
    const char *key; /* of the first member that is at fault; NULL if the item is fine */
    bool is_fatal;   /* it lacks a name, and so must be left out */
} ItemSlip;

/* Writes it, unless `out` is NULL, without each optional member that is at fault, and with an input
 * schema. */
ItemSlip list_item_mend(Buffer *out, ListKind kind, Slice item);
