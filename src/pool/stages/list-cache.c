/* `lazy`: answers from the list cache while no process runs, and holds a listen until one does. */
#include "pool/service/lazy.h"
#include "pool/stages/stage-list.h"

StageVerdict stage_list_cache(StagedCall *c) {
    if (c->issuer || !lazy_session_can_answer(c->session, &c->request))
        return STAGE_PASS;
    return lazy_session_answer(c->session, c->call, &c->request) ? STAGE_HOLD : STAGE_DONE;
}
