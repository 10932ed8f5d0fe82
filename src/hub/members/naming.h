/* What a member's tools, prompts, resources and ids are called in a hub. No I/O. */
#pragma once

#include "lib/base/buffer.h"

#define HUB_NAME_MAX 64
#define TAG_MAX 40

typedef struct Naming {
    const char *prefix;          /* borrowed; may be empty */
    char lead[HUB_NAME_MAX + 1]; /* what the names of all its tools and prompts begin with */
    char tag[TAG_MAX + 1];       /* stands for the server in URIs and ids; holds no "__" */
} Naming;

void naming_init(Naming *n, const char *server, const char *prefix);

typedef struct HubName {
    char text[HUB_NAME_MAX + 1];
} HubName;

/* PREFIX__NAME if models' APIs take that. Otherwise as near to it as they do, with a hash. */
Slice naming_expose(const Naming *n, Slice own, HubName *storage);

/* The member's own name if it can be read off the hub's, or absent. */
Slice naming_strip(const Naming *n, Slice name);

/* Whether it ends as the names with a hash do. */
bool name_may_be_hashed(Slice name);

/*
 * Where a tag goes in a URI: after "scheme:" or "scheme://". 0 if it gets none, because it has no
 * scheme, or is one that a client can use with no server.
 */
size_t uri_tag_offset(Slice uri);

/* Takes "TAG__" off the front of the text, and gives the tag; or absent. */
Slice tag_take(Slice *text);
