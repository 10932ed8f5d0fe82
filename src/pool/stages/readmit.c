/* Repeats for a released call those checks of admission that may have changed during its hold. */
#include "pool/stages/stage-list.h"

static StageVerdict fail(StagedCall *c, const char *why) {
    call_fail(c->call, OUTCOME_CLOSED, why);
    return STAGE_DONE;
}

StageVerdict stage_readmit(StagedCall *c) {
    /* A listen is released just as its process starts, and so must stay where it is. */
    if (!call_info(c->call)->held_by || c->request.method == METHOD_LISTEN)
        return STAGE_PASS;
    if (c->server->unlisted || server_is_broadcast(c->server) ||
        session_is_retiring(pool_session_http(c->session)))
        return fail(c,
                    "Connection closed: the server was removed or changed while the call waited");

    int r =
        pool_session_lacks_credentials(c->session) ? 0 : pool_session_update_placement(c->session);
    return r < 0 ? fail(c, process_explain(r)) : STAGE_PASS;
}
