/* While a user's credentials are lacking, the setup server answers in the server's place. */
#include "pool/service/setup-server.h"
#include "pool/stages/stage-list.h"

StageVerdict stage_setup(StagedCall *c) {
    bool is_missing = pool_session_lacks_credentials(c->session);
    AUTO_BUFFER Buffer reply = {0};

    if (!is_missing && !setup_server_is_called(c->server, &c->request))
        return STAGE_PASS;

    /* The setup server's handshake and lists are served like cached ones. */
    StageVerdict verdict = is_missing ? stage_list_cache(c) : STAGE_PASS;
    if (verdict != STAGE_PASS)
        return verdict;

    const char *cause = setup_server_write_reply(&reply, c->session, &c->request);
    return stage_answer(c, &reply, cause ? OUTCOME_REFUSED : OUTCOME_OK, cause);
}
