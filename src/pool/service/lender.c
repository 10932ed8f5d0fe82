#include "pool/service/lender.h"

bool lender_fill_in(Server *server, Slice user, Credentials *c) {
    const Caller caller = {.user = user};

    if (access_env_depends_on_claims(&server->config.access) ||
        access_credentials(&server->config.access, &caller, c) < 0 ||
        belongings_lend_for_check(&server->belongings, &server->config, user, c) < 0)
        return false;
    credentials_finish(c, &caller, false);
    return true;
}

static bool is_worth_trying(const Server *server, const Belongings *b) {
    if (!health_is_failing(&server->health))
        return !b->is_unproven && !b->refusal;
    /* Whether a remote server can be reached shows without any. */
    return !b->is_unproven || !server->config.origin;
}

const Belongings *lender_find(Server *server, const Digest *except) {
    LIST_FOREACH(Belongings, b, &server->belongings.all, node) {
        CLEANUP(credentials_clear) Credentials c = {0};

        if (is_worth_trying(server, b) && !(except && digest_equal(&b->owner, except)) &&
            lender_fill_in(server, slice_of(b->user), &c) && !c.is_lacking)
            return b;
    }
    return NULL;
}
