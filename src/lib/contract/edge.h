/* What a host needs in order to be one of several behind an edge. nginx/sites/edge.conf is the
 * rest. */
#pragma once

#include "lib/base/slice.h"

/* Of a session id's 32 hex digits, this leaves 112 random bits. */
#define NODE_TAG_MAX 4

/* The digits that this host's session ids begin with. Empty if it is no node. */
typedef struct NodeTag {
    char text[NODE_TAG_MAX + 1];
} NodeTag;

/* A name of up to four hex digits is its own tag. Any other gets the start of its SHA-256. */
NodeTag node_tag_of(Slice name);

/* How the edge has picked this node for a request, as its header Mcp-Relay-Edge says. */
typedef enum EdgeChoice {
    EDGE_NONE,
    EDGE_ANY,    /* at random, or by a session's tag */
    EDGE_CALLER, /* by the caller's credential */
    EDGE_PROBE,  /* it only asks whether the node takes new work */
    EDGE_FINAL,  /* by the credential, and a probe has just said yes. It tries no other node */
} EdgeChoice;

EdgeChoice edge_choice_parse(Slice value);
