#include "pool/stages/switches.h"

#include "lib/auth/switches.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/stages/stage-list.h"

#define SWITCHED_OFF \
    "The user has switched this tool off. They can switch it on in the relay's portal"

bool switches_hide_tool(Slice off, Slice name) {
    AUTO_FREE char *text = off.size > 0 ? jtext_string_dup(name) : NULL;

    return switches_close_tool(off, slice_of(text));
}

StageVerdict stage_switches(StagedCall *c) {
    return c->request.method == METHOD_TOOL_CALL &&
                   switches_hide_tool(switches_find(c->caller.claims, c->server->config.name),
                                      message_get(&c->request, FIELD_NAME))
               ? stage_refuse(c, JSONRPC_INVALID_PARAMS, SWITCHED_OFF, SWITCHED_OFF)
               : STAGE_PASS;
}
