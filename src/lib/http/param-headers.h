/*
 * The arguments that a tool's schema asks clients to repeat in Mcp-Param-* headers, with
 * "x-mcp-header". A proxy in front of the relay may act on these headers, so they must match the
 * body.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/mcp/message.h"

typedef struct ParamRules {
    List all;
    size_t count;
} ParamRules;

void param_rules_init(ParamRules *rules);
void param_rules_clear(ParamRules *rules);

/* Replaces the rules of each tool in a result of tools/list. */
void param_rules_update(ParamRules *rules, Slice result);

/*
 * A header list is a series of "NAME:value\n" lines, with names in FastCGI form but without the
 * HTTP_MCP_PARAM_ prefix. It begins with this line if nginx passes headers with any name.
 */
#define PARAM_HEADERS_COMPLETE "*:\n"

/* Replaces the header list to skip the check, as for a call made through another tool. */
#define PARAM_HEADERS_NOT_KNOWN "?:\n"

/* Returns false, and writes an error message to `why`, if the headers do not match the call. */
bool param_rules_check(const ParamRules *rules, const Message *call, Slice headers, Buffer *why);

/* For a client: adds the headers that the call needs. */
int param_rules_add_headers(const ParamRules *rules, const Message *call, char ***headers);

/*
 * Returns why the tool's "x-mcp-header" is invalid, so that a client must drop the tool; or NULL.
 */
const char *param_headers_fault_of_tool(Slice tool);
