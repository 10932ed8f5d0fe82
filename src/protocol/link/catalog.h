/* The servers that a pool names in its LINK_HELLO. Unknown keys are ignored. */
#pragma once

#include "base/buffer.h"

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
    bool stateless; /* it takes LINK_STATELESS_POST, and calls with no session */
    bool json_only; /* no reply is sent as a stream */
} CatalogEntry;

/* The servers of a pool. */
typedef struct Catalog {
    CatalogEntry *entries;
    size_t n_entries;
} Catalog;

void catalog_write(Buffer *out, const Catalog *catalog);
int catalog_parse(Slice text, Catalog *catalog);
void catalog_clear(Catalog *catalog);
