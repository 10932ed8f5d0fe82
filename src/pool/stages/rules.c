/*
 * `rules`. A rule's `hint` is first judged by the lists that are at hand, so that a refusal starts
 * no process. Those may be missing or outdated, so the call's own process has the last word.
 */
#include "lib/mcp/jsonrpc.h"
#include "pool/service/call-notes.h"
#include "pool/service/session-hints.h"
#include "pool/stages/stage-list.h"

#define NO_LIST "The server does not list its tools, so no rule's hint can be checked (rules)"
#define HAS_CHANGED "The tool's hints have changed while the call was under way (rules)"

static StageVerdict deny(StagedCall *c) {
    AUTO_BUFFER Buffer reason = {0}, text = {0}, cause = {0};

    ruling_write_reason(&reason, &c->ruling, c->caller.user);
    buffer_printf(&text, "This call has not run, since a rule of the relay's denies it%s%s",
                  reason.size > 0 ? ": " : ".", buffer_string(&reason));
    buffer_printf(&cause, "%s denies it%s%s", c->ruling.rule->name, reason.size > 0 ? ": " : "",
                  buffer_string(&reason));
    pool_call_refuse(c->call, &text, buffer_string(&cause));
    return STAGE_DONE;
}

static bool await_hint(StagedCall *c, ToolHint assumed) {
    CallNotes *notes = call_notes(c->call);

    if (!notes)
        return false;
    notes->assumed_hint = assumed;
    return notes->original || (notes->original = kept_message_new(c->original));
}

StageVerdict stage_rules(StagedCall *c) {
    const ServerConfig *config = &c->server->config;

    if (c->request.method != METHOD_TOOL_CALL || config->rules.count == 0)
        return STAGE_PASS;

    const CallNotes *notes = call_notes_find(c->call);
    Slice tool = message_get(&c->request, FIELD_NAME);
    const Rename *rename = renames_find(&config->renames, tool);
    RuledCall call = {&c->caller, tool, rename ? rename->name : NULL,
                      message_get(&c->request, FIELD_ARGUMENTS),
                      c->request.found->ambiguous & JSON_BIT(FIELD_ARGUMENTS)};

    if (config->rules.has_hints)
        call.hint = MAX(session_hints_find(c->session, tool),
                        notes ? notes->process_hint : TOOL_IS_UNKNOWN);
    rules_judge(&config->rules, &call, &c->ruling);
    if (c->ruling.effect == RULE_DENIES)
        return deny(c);
    if (c->ruling.depends_on_hint && !await_hint(c, call.hint))
        return stage_refuse(c, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY, CALL_NO_MEMORY);
    return STAGE_PASS;
}

StageVerdict stage_rule_hints(StagedCall *c) {
    CallNotes *notes = call_notes_find(c->call);

    if (!notes || !notes->original)
        return STAGE_PASS;

    const ToolHints *hints = worker_want_hints(translator_owner(translator_of_call(c->call)));
    if (!hints) {
        translator_await_tools(c->call, c->original, NO_LIST);
        return STAGE_DONE;
    }

    ToolHint hint =
        tool_hints_find(hints, message_get(&c->request, FIELD_NAME)) ?: TOOL_IS_DESTRUCTIVE;
    if (hint <= MAX(notes->assumed_hint, TOOL_IS_READ_ONLY)) {
        kept_message_free(&notes->original);
        return STAGE_PASS;
    }
    notes->process_hint = hint;
    return call_detach(c->call) ? STAGE_AGAIN
                                : stage_refuse(c, JSONRPC_INTERNAL_ERROR, HAS_CHANGED, HAS_CHANGED);
}
