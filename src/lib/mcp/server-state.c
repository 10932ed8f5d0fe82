#include "lib/mcp/server-state.h"

#include "lib/mcp/jsonrpc.h"

uint64_t server_state_stamp(void) {
    static uint64_t last;

    return ++last;
}

void server_state_step(ServerState *s, ServerStateEvent event) {
    /* clang-format off */
    static const ServerStateKind next[][3] = {
        /*                          NONE               HELD               LOST */
        [STATE_ON_CALL_SENT]     = {SERVER_STATE_HELD, SERVER_STATE_HELD, SERVER_STATE_HELD},
        [STATE_ON_CALL_ANSWERED] = {SERVER_STATE_HELD, SERVER_STATE_HELD, SERVER_STATE_LOST},
        [STATE_ON_LOSS]          = {SERVER_STATE_NONE, SERVER_STATE_LOST, SERVER_STATE_LOST},
        [STATE_ON_TOLD]          = {SERVER_STATE_NONE, SERVER_STATE_HELD, SERVER_STATE_NONE},
    };
    /* clang-format on */

    if (event == STATE_ON_TOLD && s->kind == SERVER_STATE_LOST)
        s->told_at = server_state_stamp();
    s->kind = next[event][s->kind];
}

bool server_state_refuses(const ServerState *s, const Message *request, uint64_t arrival) {
    return request->method == METHOD_TOOL_CALL &&
           (s->kind == SERVER_STATE_LOST || arrival < s->told_at);
}

/* A tool result rather than a JSON-RPC error, since clients show results to the model. */
void server_state_write_refusal(Buffer *out, Slice id) {
    static const char notice[] =
        "This call was not run. The server's process has been replaced since the last call, so the "
        "server's state was lost: whatever it held in memory, such as an open transaction, a login "
        "or a browser page, is gone. Set up again what is needed, and repeat the call.";

    jwrite_to(out, J_RESULT(id, J_TEXT_CONTENT(notice), J_BOOL("isError", true)));
}
