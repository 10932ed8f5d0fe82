/*
 * The servers and tools that a person has switched off for themselves. They are lines among the
 * caller's claims, one for each server, and so reach every program that claims reach. They travel
 * with each request, so a tool is named by a short hash.
 */
#pragma once

#include "lib/base/buffer.h"

#define CLAIM_OFF "off:"
/* For one person. Their claims must fit in a field of the link. */
#define SWITCHES_MAX 3000
#define SWITCHES_SIZE_MAX (48 * KIB)

typedef struct ToolTag {
    char text[9];
} ToolTag;

/* Takes the server's own name for the tool. */
ToolTag tool_tag_of(Slice tool);

/* Write one line. `tags` are those of the tools, with nothing between them. */
void switches_write_server(Buffer *out, const char *server);
void switches_write_tools(Buffer *out, const char *server, Slice tags);

/* Returns what is off of that server, for the two functions below; absent if nothing is. */
Slice switches_find(Slice claims, const char *server);
bool switches_close_server(Slice off);
bool switches_close_tool(Slice off, Slice tool);
