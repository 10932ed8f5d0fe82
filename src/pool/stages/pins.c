/* `pin`: compares a process's tools with the approved ones before any is listed or called. */
#include "lib/mcp/jsonrpc.h"
#include "pool/service/pinning.h"
#include "pool/stages/stage-list.h"

#define NO_LIST \
    "The server does not list its tools, so they cannot be compared with the approved ones (pin)"

StageVerdict stage_pins(StagedCall *c) {
    Worker *w = translator_owner(translator_of_call(c->call));
    Method method = c->request.method;

    if (!c->server->config.pin || (method != METHOD_TOOL_CALL && method != METHOD_TOOLS_LIST))
        return STAGE_PASS;
    if (!pinning_knows_tools(w)) {
        translator_await_tools(c->call, c->original, NO_LIST);
        return STAGE_DONE;
    }

    const char *refusal = method == METHOD_TOOL_CALL ? pinning_check_call(w, &c->request) : NULL;
    return refusal ? stage_refuse(c, JSONRPC_INVALID_PARAMS, refusal, refusal) : STAGE_PASS;
}
