/* The revisions of MCP that the relay carries. */
#pragma once

#include "lib/base/slice.h"
#include "lib/json/json-text.h"

#define REVISION_HTTP_SSE "2024-11-05"
#define REVISION_LATEST "2025-11-25"

/* The first revision in which a stream begins with a priming event: an id and no data. */
#define REVISION_PRIMING "2025-11-25"

#define REVISION_STATELESS "2026-07-28"

/* The keys that the stateless revision defines in _meta. */
#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_CLIENT_INFO "io.modelcontextprotocol/clientInfo"
#define META_LOG_LEVEL "io.modelcontextprotocol/logLevel"
#define META_SERVER_INFO "io.modelcontextprotocol/serverInfo"
#define META_SUBSCRIPTION "io.modelcontextprotocol/subscriptionId"

#define META_RELATED_TASK "io.modelcontextprotocol/related-task"

#define EXTENSION_SKILLS "io.modelcontextprotocol/skills"
#define EXTENSION_APPS "io.modelcontextprotocol/ui"

/* Clients that try the stateless revision first fall back when they get this. */
#define REVISION_DECLINED \
    "Method not found: this route carries MCP up to " REVISION_LATEST "; begin with " \
    "\"initialize\""

/* True for the legacy revisions only, that is, those with a handshake. */
static inline bool revision_is_known(Slice name) {
    return slice_is(name, REVISION_LATEST) || slice_is(name, "2025-06-18") ||
           slice_is(name, "2025-03-26") || slice_is(name, REVISION_HTTP_SSE);
}

/* Returns the requested revision if it is known, else the latest. Both are JSON strings. */
static inline Slice revision_or_latest(Slice asked) {
    return jtext_is_string(asked) && revision_is_known(jtext_inside(asked))
               ? asked
               : SLICE("\"" REVISION_LATEST "\"");
}
