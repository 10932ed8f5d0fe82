/* A stateless retry resumes its parked call, which has passed the later stages already. */
#include "pool/stages/stage-list.h"

StageVerdict stage_retry(StagedCall *c) {
    if (!c->parked)
        return STAGE_PASS;
    pool_call_retry(c->parked, c->call, c->post, &c->request);
    return STAGE_DONE;
}
