#include "lib/mcp/server-state.h"

#include "lib/mcp/jsonrpc.h"

#define LOSS \
    "The server's process has been replaced since the last call, so the server's state was lost: " \
    "whatever it held in memory, such as an open transaction, a login or a browser page, is gone."

uint64_t server_state_stamp(void) {
    static uint64_t last;

    return ++last;
}

void server_state_step(ServerState *s, ServerStateEvent event) {
    enum {
        NONE = SERVER_STATE_NONE,
        READ = SERVER_STATE_READ,
        HELD = SERVER_STATE_HELD,
        READ_LOST = SERVER_STATE_READ_LOST,
        NOTED = SERVER_STATE_READ_NOTED,
        LOST = SERVER_STATE_LOST,
    };
    /* clang-format off */
    static const uint8_t next[][SERVER_STATE_KINDS] = {
        /*                          NONE  READ       HELD  READ_LOST  NOTED      LOST */
        [STATE_ON_READ]          = {READ, READ,      HELD, READ_LOST, NOTED,     LOST},
        [STATE_ON_CALL_SENT]     = {HELD, HELD,      HELD, HELD,      HELD,      HELD},
        [STATE_ON_CALL_ANSWERED] = {HELD, HELD,      HELD, LOST,      LOST,      LOST},
        [STATE_ON_STATELESS]     = {NONE, NONE,      NONE, READ_LOST, NOTED,     LOST},
        [STATE_ON_LOSS]          = {NONE, READ_LOST, LOST, READ_LOST, READ_LOST, LOST},
        [STATE_ON_NOTICE]        = {NONE, READ,      HELD, NOTED,     NOTED,     LOST},
        [STATE_ON_TOLD]          = {NONE, READ,      HELD, NONE,      READ,      NONE},
    };
    /* clang-format on */

    if (event == STATE_ON_TOLD && s->kind >= SERVER_STATE_READ_LOST)
        s->told_at = server_state_stamp();
    s->kind = next[event][s->kind];
}

StateVerdict server_state_judge(const ServerState *s, const Message *request, uint64_t arrival,
                                bool is_read_only) {
    if (request->method != METHOD_TOOL_CALL)
        return STATE_ALLOWS;
    if (s->kind == SERVER_STATE_LOST || arrival < s->told_at)
        return STATE_REFUSES;
    if (s->kind < SERVER_STATE_READ_LOST)
        return STATE_ALLOWS;
    /* The result of a call that runs as a task has no content to carry the notice. */
    if (!is_read_only || jtext_find(message_get(request, FIELD_PARAMS), "task").data)
        return STATE_REFUSES;
    return s->kind == SERVER_STATE_READ_LOST ? STATE_ADDS_NOTICE : STATE_ALLOWS;
}

/* A tool result rather than a JSON-RPC error, since clients show results to the model. */
void server_state_write_refusal(Buffer *out, Slice id) {
    jwrite_to(out, J_RESULT(id,
                            J_TEXT_CONTENT("This call was not run. " LOSS
                                           " Set up again what is needed, and repeat the call."),
                            J_BOOL("isError", true)));
}

/* It goes last, since scripts take the first item for the result. */
bool server_state_add_notice(Splice *reply) {
    Slice content = jtext_find(message_get(reply->message, FIELD_RESULT), "content");

    if (!jtext_is_array(content))
        return false;

    Buffer *out = splice_replace(reply, slice_skip(content, content.size - 1));
    if (!jtext_is_empty(content))
        buffer_append_char(out, ',');
    jwrite_to(out, J_OBJECT(NULL, J_STRING("type", "text"),
                            J_STRING("text", "A notice from the relay: this call has run. " LOSS)));
    buffer_append_char(out, ']');
    return true;
}
