/* The settings of the front that a pool applies, and the limits that follow from them. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "protocol/link/node.h"

typedef struct Terms {
    size_t max_message_size;
    bool audit, traces, has_login;
    NodeTag node;
    bool draining; /* this and the next are only shown, by 'mcp-relay status' */
    char public_url[512];
} Terms;

/*
 * As the payload of the front's LINK_HELLO. To the hub it also has
 * "hubs". The hub's own to a pool is HUB_HELLO, since the pool has the terms from the front.
 */
json_object *terms_to_json(const Terms *terms);
int terms_parse(Slice text, Terms *terms);

#define HUB_HELLO "{\"isHub\":true}"

/* How much either daemon may hold in messages and calls before it turns large ones away. */
static inline size_t terms_memory_budget(const Terms *terms) {
    return MAX(256 * MIB, 8 * terms->max_message_size);
}

/* And before a pool turns small ones away too. */
static inline size_t terms_memory_limit(const Terms *terms) {
    return terms_memory_budget(terms) + terms_memory_budget(terms) / 4;
}

/* How many times over a server's unread input fills its limit. From 1 on, it gets no more work. */
static inline size_t terms_congestion(const Terms *terms, size_t unread) {
    return unread / MAX(terms->max_message_size, MIB);
}
