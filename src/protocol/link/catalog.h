/* What the two ends of a link tell each other in LINK_HELLO. Unknown keys are ignored. */
#pragma once

#include "base/buffer.h"
#include "protocol/link/node.h"

typedef enum Endpoint {
    ENDPOINT_MCP,
    ENDPOINT_SSE,
    ENDPOINT_MESSAGE,
    ENDPOINT_COUNT,
} Endpoint;

/* "mcp", "sse", "message": the keys of the `paths` setting. */
extern const char *const endpoint_names[ENDPOINT_COUNT];

typedef struct CatalogEntry {
    char *name;
    char *paths[ENDPOINT_COUNT];
    char **headers; /* those that `headerEnv` names */
    bool any_json;  /* messages need not be JSON-RPC, and calls are not tracked */
    bool stateless; /* it takes LINK_STATELESS_POST */
} CatalogEntry;

/* The servers of a pool. */
typedef struct Catalog {
    CatalogEntry *entries;
    size_t n_entries;
} Catalog;

void catalog_write(Buffer *out, const Catalog *catalog);
int catalog_parse(Slice text, Catalog *catalog);
void catalog_clear(Catalog *catalog);

/* The settings of the front that the pool applies. */
typedef struct Terms {
    size_t max_message_size;
    bool audit;
    NodeTag node;
    bool draining; /* this and the next are to be shown, no more */
    char public_url[512];
} Terms;

void terms_write(Buffer *out, const Terms *terms);
int terms_parse(Slice text, Terms *terms);

/* How much either daemon may hold in messages and calls before it turns large ones away. */
static inline size_t terms_memory_budget(const Terms *terms) {
    return MAX(256 * MIB, 8 * terms->max_message_size);
}

/* And before a pool turns small ones away too. */
static inline size_t terms_memory_limit(const Terms *terms) {
    return terms_memory_budget(terms) + terms_memory_budget(terms) / 4;
}
