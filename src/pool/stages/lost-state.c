/* `revive`: refuses a tool call whose sender does not know that the server has lost its state. */
#include "pool/stages/stage-list.h"

StageVerdict stage_lost_state(StagedCall *c) {
    Client *client = call_client(c->call);
    AUTO_BUFFER Buffer reply = {0};

    if (c->server->config.revive != REVIVE_NOTIFY ||
        !server_state_refuses(&client_info(client)->server_state, &c->request, c->arrival))
        return STAGE_PASS;
    client_step_server_state(client, STATE_ON_TOLD);
    server_state_write_refusal(&reply, call_info(c->call)->id);
    return stage_answer(c, &reply, OUTCOME_STATE_LOST,
                        "the server's state was lost, and the client is told (revive)");
}
