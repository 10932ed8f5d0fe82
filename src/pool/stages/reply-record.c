/* `record`: keeps a tool's result or error, as its client gets it. */
#include "pool/service/call-notes.h"
#include "pool/stages/stage-list.h"

bool reply_record(Call *call, const Message *reply, Buffer *out) {
    if (call_info(call)->method == METHOD_TOOL_CALL)
        call_notes_keep_result(
            call,
            message_get(reply, message_has(reply, FIELD_RESULT) ? FIELD_RESULT : FIELD_ERROR));
    return false;
}
