/* Refuses a request that names a tool, prompt or resource which is denied to its caller. */
#include "pool/core/access.h"
#include "pool/stages/stage-list.h"

StageVerdict stage_access(StagedCall *c) {
    return access_allows_request(&c->server->config.access, &c->caller, &c->request)
               ? STAGE_PASS
               : stage_refuse_as_unknown(c);
}
