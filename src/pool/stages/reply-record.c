/* `record`: keeps a tool's result or error, as its client gets it. That may be through a task. */
#include "lib/json/json-text.h"
#include "pool/service/call-notes.h"
#include "pool/stages/stage-list.h"

bool reply_record(Call *call, const Message *reply, Buffer *out) {
    Method method = call_info(call)->method;
    Slice result =
        message_get(reply, message_has(reply, FIELD_RESULT) ? FIELD_RESULT : FIELD_ERROR);

    /* From 2026-07-28 on, a task that has ended has its result or error within it. */
    if (method == METHOD_TOOL_CALL || method == METHOD_TASK_RESULT ||
        (method == METHOD_TASK && call_notes_find(call) &&
         (jtext_find(result, "result").data || jtext_find(result, "error").data)))
        call_notes_keep_result(call, result);
    return false;
}
