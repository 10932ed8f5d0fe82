/*
 * The arguments that a tool's schema asks clients to repeat in Mcp-Param-* headers, with
 * "x-mcp-header". Something in front of the relay may act on those, so they must not lie.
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
void param_rules_learn(ParamRules *rules, Slice result);

/*
 * A list of headers is their names, as nginx gives them but without the prefix, each followed by
 * ':', its value and a line end. It begins with this line if nginx drops none for its name.
 */
#define PARAM_HEADERS_COMPLETE "*:\n"

/* In the place of that list, for a call that the client has made through another tool. */
#define PARAM_HEADERS_NOT_KNOWN "?:\n"

/* Writes the message of a mismatch, if the call has one. */
bool param_rules_check(const ParamRules *rules, const Message *call, Slice headers, Buffer *why);

/* For a client: adds the headers that the call needs. */
int param_rules_add_headers(const ParamRules *rules, const Message *call, char ***headers);

/* Why a client must leave this tool out, or NULL. */
const char *param_headers_fault_of_tool(Slice tool);
