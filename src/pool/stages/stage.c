#include "pool/stages/stage.h"

#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"

bool stage_change(StagedCall *c, const Buffer *text) {
    Envelope *changed = message_rewrite(&c->request, text);

    if (changed) {
        envelope_free(&c->changed);
        c->changed = changed;
    }
    return changed;
}

StageVerdict stage_answer(StagedCall *c, const Buffer *reply, Outcome outcome, const char *cause) {
    MessageName name;

    /* The log names a refused prompt too. */
    if (cause && !call_info(c->call)->tool.data && message_has(&c->request, FIELD_NAME))
        call_set_name(c->call, message_name(&c->request, FIELD_NAME, &name));
    call_conclude_with(c->call, reply, 0, outcome, cause);
    return STAGE_DONE;
}

StageVerdict stage_refuse(StagedCall *c, int code, const char *message, const char *cause) {
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, call_info(c->call)->id, code, message);
    return stage_answer(c, &error, OUTCOME_REFUSED, cause);
}

StageVerdict stage_refuse_as_unknown(StagedCall *c) {
    const Message *m = c->original;
    bool is_tool = m->method == METHOD_TOOL_CALL, is_prompt = m->method == METHOD_PROMPT_GET;
    bool is_resource = m->method == METHOD_READ || m->method == METHOD_SUBSCRIBE;
    MessageName storage;
    Slice name = message_name(m, message_has(m, FIELD_NAME) ? FIELD_NAME : FIELD_URI, &storage);
    AUTO_BUFFER Buffer message = {0};

    if (is_tool || is_prompt)
        buffer_printf(&message, "Unknown %s: %.*s", is_tool ? "tool" : "prompt", SLICE_ARGS(name));
    else if (is_resource || method_names_skill(m->method))
        buffer_printf(&message, "Resource not found: %.*s", SLICE_ARGS(name));
    else
        buffer_printf(&message, "Unknown prompt or resource");

    return stage_refuse(c,
                        is_resource && !client_info(call_client(c->call))->is_stateless
                            ? JSONRPC_NO_SUCH_RESOURCE
                            : JSONRPC_INVALID_PARAMS,
                        buffer_string(&message),
                        is_tool ? "the tool is closed to this user (tools)"
                                : "it is closed to this user (prompts, resources)");
}

StageVerdict stage_run_all(const Stage *stages, StagedCall *c) {
    StageVerdict verdict = STAGE_PASS;

    c->request = *c->original;
    for (uint32_t bit = 1; verdict == STAGE_PASS && *stages; stages++, bit <<= 1) {
        c->is_released = call_info(c->call)->held_by & bit;
        verdict = (*stages)(c);
        if (verdict == STAGE_HOLD)
            call_note_hold(c->call, bit);
    }
    envelope_free(&c->changed);
    ruling_clear(&c->ruling);
    return verdict != STAGE_HOLD || call_keep_request(c->call, c->original) ? verdict : STAGE_DONE;
}
