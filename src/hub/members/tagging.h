/*
 * Marks the URIs and ids in what a member says with its tag, so that whatever the client sends back
 * finds that member with no table. Only the places that MCP defines are touched. No I/O.
 */
#pragma once

#include "hub/members/naming.h"
#include "lib/mcp/list.h"

/*
 * A skill's last folder must be its name, which may be its URI's authority. So there the tag is a
 * segment of its own: "TAG__/" under the scheme "skill", and "TAG__~/" under another.
 */
typedef enum UriForm { URI_PLAIN, URI_TAGGED, URI_IN_SEGMENT } UriForm;

/* One item of a list, with its name or URI as the hub has it. */
void tagging_write_item(Buffer *out, const Naming *n, ListKind kind, Slice item);

/*
 * A reply, a request or a notification. One with nothing to mark is not copied; any other once,
 * into `*copy`, which the caller lets go of. False without memory.
 */
bool tagging_mark_message(const Naming *n, const Message *m, UriForm form, Blob **copy,
                          Rope *marked);

typedef enum TagKind {
    TAG_URI,
    TAG_TASK,
    TAG_ID, /* of a server's request, or its progress token: a string or a number */
} TagKind;

typedef struct Untagged {
    char tag[TAG_MAX + 1];
    Buffer value; /* JSON, as the member knows it */
    bool is_segment;
} Untagged;

/* Takes a JSON value apart. False if it bears no tag. The zeroed `u` must be cleared either way. */
bool untag(TagKind kind, Slice value, Untagged *u);
void untagged_clear(Untagged *u);
