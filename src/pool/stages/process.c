/* Hands a call to its session's process, and starts that process if there is none. */
#include "pool/stages/stage-list.h"

/* The launcher has logged the refusal. HTTP 503 tells the client that a later try may work. */
static void refuse(StagedCall *c, const char *why) {
    stats_note_error(&c->server->stats, why);
    if (c->post && post_refuse(c->post, call_owner(c->call), why))
        call_conclude(c->call, NULL, OUTCOME_REFUSED, c->server->pool->shared.audit ? why : NULL);
    else
        call_fail(c->call, OUTCOME_REFUSED, why);
}

StageVerdict stage_process(StagedCall *c) {
    int r = c->issuer ? 0 : pool_session_start_process(c->session);

    if (r < 0)
        refuse(c, process_explain(r));
    else
        pool_call_forward(c->call, c->issuer ?: pool_session_translator(c->session), &c->request);
    return STAGE_DONE;
}
