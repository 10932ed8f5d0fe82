#include "pool/service/borrowed-credentials.h"

bool borrowed_credentials_of(Server *server, Slice user, Credentials *c) {
    const Caller caller = {.user = user};

    if (access_env_depends_on_claims(&server->config.access) ||
        access_credentials(&server->config.access, &caller, c) < 0 ||
        user_credentials_apply_for_check(&server->user_credentials, &server->config, user, c) < 0)
        return false;
    credentials_finish(c, &caller, false);
    return true;
}

static bool is_worth_trying(const Server *server, const UserCredentials *uc) {
    if (!health_is_failing(&server->health))
        return !uc->is_unproven && !uc->refusal;
    /* Unproven ones are not needed to see whether a remote server can be reached. */
    return !uc->is_unproven || !server->config.origin;
}

const UserCredentials *borrowed_credentials_next(Server *server, const Digest *except) {
    LIST_FOREACH(UserCredentials, uc, &server->user_credentials.all, node) {
        CLEANUP(credentials_clear) Credentials c = {0};

        if (is_worth_trying(server, uc) && !(except && digest_equal(&uc->owner, except)) &&
            borrowed_credentials_of(server, slice_of(uc->user), &c) && !c.is_missing)
            return uc;
    }
    return NULL;
}
