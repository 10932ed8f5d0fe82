/* `revive`: refuses a tool call whose sender does not know that the server has lost its state. */
#include "pool/service/session-hints.h"
#include "pool/stages/stage-list.h"

StageVerdict stage_lost_state(StagedCall *c) {
    Client *client = call_client(c->call);
    const ClientInfo *info = client_info(client);
    AUTO_BUFFER Buffer reply = {0};

    if (c->server->config.revive != REVIVE_NOTIFY || c->request.method != METHOD_TOOL_CALL ||
        !info->has_session)
        return STAGE_PASS;

    bool is_read_only =
        !server_state_has_writes(&info->server_state) &&
        session_hints_find(c->session, message_get(&c->request, FIELD_NAME)) == TOOL_IS_READ_ONLY;
    StateVerdict verdict =
        server_state_judge(&info->server_state, &c->request, c->arrival, is_read_only);
    if (is_read_only)
        call_note_read_only(c->call, verdict);
    if (verdict != STATE_REFUSES)
        return STAGE_PASS;
    client_step_server_state(client, STATE_ON_TOLD);
    server_state_write_refusal(&reply, call_info(c->call)->id);
    return stage_answer(c, &reply, OUTCOME_STATE_LOST,
                        "the server's state was lost, and the client is told (revive)");
}

/* Learns which tools are read-only, and adds the notice to the result of one. */
void result_lost_state(const StagedResult *r, Splice *reply) {
    if (!r->call)
        return;
    if (r->list == LIST_TOOLS)
        session_hints_note(client_owner(call_client(r->call)),
                           message_get(reply->message, FIELD_RESULT));
    else if (call_info(r->call)->needs_notice && server_state_add_notice(reply))
        client_step_server_state(call_client(r->call), STATE_ON_NOTICE);
}
