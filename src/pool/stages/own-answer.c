/* Answers the requests that the relay handles itself, without a server. */
#include "lib/era/client-message.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/stages/stage-list.h"

StageVerdict stage_own_answer(StagedCall *c) {
    OwnAnswer own = client_request_own_answer(call_client(c->call), &c->request);
    AUTO_BUFFER Buffer reply = {0};

    if (!own.text)
        return STAGE_PASS;
    if (own.code == 0)
        jsonrpc_write_result(&reply, call_info(c->call)->id, own.text);
    else
        jsonrpc_write_error(&reply, call_info(c->call)->id, own.code, own.text);
    return stage_answer(c, &reply, OUTCOME_OK, NULL);
}
