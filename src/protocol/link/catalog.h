/* The servers that a pool names in its LINK_HELLO.  */
#pragma once

#include "base/buffer.h"
#include "base/macro.h"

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
    bool is_remote; /* it has a URL, and gives way to any other server of its name */

    /* For the hub.  */
    char *prefix;
    char **allow;
    bool only_allowed;
    bool is_by_user; /* a user's sessions share a process */
    usec_t session_timeout, reconnect_timeout;
} CatalogEntry;

/* The servers of a pool. */
typedef struct Catalog {
    CatalogEntry *entries;
    size_t n_entries;
    char via[24]; /* see VIA_HEADER */
} Catalog;

/* Whether the two would be the same member of a hub. */
bool catalog_entry_is_same_member(const CatalogEntry *a, const CatalogEntry *b);

/* Fills a zeroed entry, which must be cleared also after a failure. */
int catalog_entry_copy(CatalogEntry *to, const CatalogEntry *from);
void catalog_entry_clear(CatalogEntry *entry);

void catalog_write(Buffer *out, const Catalog *catalog);
int catalog_parse(Slice text, Catalog *catalog);
void catalog_clear(Catalog *catalog);
