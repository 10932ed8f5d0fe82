/* `mask`: an agent that has read a marker must not write it back over the real value. */
#include "pool/stages/stage-list.h"

StageVerdict stage_marker(StagedCall *c) {
    AUTO_BUFFER Buffer text = {0};

    if (c->request.method != METHOD_TOOL_CALL || !c->server->config.mask.is_on ||
        !mask_marker_is_in(message_get(&c->request, FIELD_PARAMS)))
        return STAGE_PASS;
    buffer_printf(&text,
                  "This call has not run: it holds the marker that the relay shows in the place of "
                  "a secret, or of the end of a text that it has cut. The real value is still "
                  "there, and the marker would overwrite it. Leave that part out, as with an edit "
                  "of the other lines.");
    pool_call_refuse(c->call, &text, MARKER_CAUSE);
    return STAGE_DONE;
}
