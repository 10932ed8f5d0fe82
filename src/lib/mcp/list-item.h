/*
 * Validates a list item against the types that MCP specifies for its members. The official clients
 * reject a whole list because of one bad item, and in a hub that list holds every server's items.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/mcp/list.h"

typedef struct ItemDefect {
    const char *key; /* of the first invalid member; NULL if the item is valid */
    bool is_fatal;   /* the item has no usable name or URI, and must be dropped */
} ItemDefect;

/*
 * Writes the item without its invalid optional members, and adds missing required ones such as an
 * input schema. With a NULL `out`, it only validates.
 */
ItemDefect list_item_repair(Buffer *out, ListKind kind, Slice item);
