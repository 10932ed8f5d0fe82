/* Maps a member's tool names, prompt names, resource URIs and ids to those of a hub. No I/O. */
#pragma once

#include "lib/base/buffer.h"

#define HUB_NAME_MAX 64
#define TAG_MAX 40

typedef struct Naming {
    const char *prefix;                 /* borrowed; may be empty */
    char name_prefix[HUB_NAME_MAX + 1]; /* the start of all its tool and prompt names */
    char tag[TAG_MAX + 1];              /* identifies the server in URIs and ids; has no "__" */
} Naming;

void naming_init(Naming *n, const char *server, const char *prefix);

typedef struct HubName {
    char text[HUB_NAME_MAX + 1];
} HubName;

/* Returns PREFIX__NAME if model APIs accept that name, or else a sanitized form with a hash. */
Slice naming_expose(const Naming *n, Slice own, HubName *storage);

/* Returns the member's own name if it can be derived from the hub's name, or else SLICE_NONE. */
Slice naming_strip(const Naming *n, Slice name);

/* Returns true if `name` ends like a name that naming_expose() has hashed. */
bool name_may_be_hashed(Slice name);

/*
 * Returns where a tag goes in a URI: after "scheme:" or "scheme://". Returns 0 if the URI gets no
 * tag, because it has no scheme, or one that clients resolve themselves (http, https, data).
 */
size_t uri_tag_offset(Slice uri);

/* Removes "TAG__" from the start of `text` and returns the tag, or SLICE_NONE if there is none. */
Slice tag_take(Slice *text);
