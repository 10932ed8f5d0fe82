/*
 * Adds a member's tag to the URIs and ids in its messages, so that whatever the client sends back
 * can be routed to that member without a table. Only the fields that MCP defines are changed. No
 * I/O.
 */
#pragma once

#include "hub/members/naming.h"
#include "lib/mcp/list.h"

/*
 * The last directory in a skill's URI must be the skill's name, and may be the URI's authority. So
 * there the tag is a separate segment: "TAG__/" with the scheme "skill", and "TAG__~/" with others.
 */
typedef enum UriForm { URI_PLAIN, URI_TAGGED, URI_IN_SEGMENT } UriForm;

/* Writes one item of a list, with its name or URI in the hub's form. */
void tagging_write_item(Buffer *out, const Naming *n, ListKind kind, Slice item);

/*
 * Tags a reply, a request or a notification. A message with nothing to tag is not copied. Any other
 * is copied once, into `*copy`, which the caller must unref. Returns false if out of memory.
 */
bool tagging_mark_message(const Naming *n, const Message *m, UriForm form, Blob **copy,
                          Rope *marked);

typedef enum TagKind {
    TAG_URI,
    TAG_TASK,
    TAG_ID, /* a server request's id or progress token: a string or a number */
} TagKind;

typedef struct Untagged {
    char tag[TAG_MAX + 1];
    Buffer value; /* JSON, in the member's own form */
    bool is_segment;
} Untagged;

/*
 * Splits a JSON value into its tag and the member's own value. Returns false if it has no tag. `u`
 * must be zeroed before, and cleared afterwards in either case.
 */
bool untag(TagKind kind, Slice value, Untagged *u);
void untagged_clear(Untagged *u);
