/*
 * Support for running as one of several nodes behind an edge proxy. The edge's side is
 * nginx/sites/edge.conf.
 */
#pragma once

#include "lib/base/slice.h"

/* Of a session id's 32 hex digits, this leaves 112 random bits. */
#define NODE_TAG_MAX 4

/* The hex digits that this node's session ids begin with. Empty if the host is not in a cluster. */
typedef struct NodeTag {
    char text[NODE_TAG_MAX + 1];
} NodeTag;

/* A name of up to four hex digits is its own tag. Any other name gets the start of its SHA-256. */
NodeTag node_tag_of(Slice name);

/* How the edge picked this node for a request, from the Mcp-Relay-Edge header. */
typedef enum EdgeChoice {
    EDGE_NONE,
    EDGE_ANY,    /* at random, or by a session's tag */
    EDGE_CALLER, /* by the caller's credential */
    EDGE_PROBE,  /* only asks whether the node accepts new work */
    EDGE_FINAL,  /* by the credential, after a successful probe; no other node is tried */
} EdgeChoice;

EdgeChoice edge_choice_parse(Slice value);
