#include "pool/stateless.h"

#include <errno.h>

#include "pool/dispatch.h"
#include "pool/forward.h"
#include "pool/gate.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/parking.h"
#include "pool/pin.h"
#include "pool/roots.h"
#include "pool/server.h"

/* A cancellation would name an id that only its sender knows. */
static void take_notification(Session *session, Exchange *x, const Message *m) {
    Backend *b = session->group->backend;

    if (b && b->is_modern && m->method == METHOD_OTHER && backend_congestion(b) == 0 &&
        (session->server->config->client_roots || !roots_are_carried(m)))
        forward_notification(b, m);
    exchange_end(x, LINK_DONE, NULL);
}

/* Returns a negative errno, or whether the backend has room for the call. */
static int prepare_backend(Session *session, Backend **b, const Message *m) {
    int r = *b ? 0 : group_start(session);

    if (r < 0)
        return r;
    *b = *b ?: session->group->backend;
    return backend_congestion(*b) > 0 ? false : handshake_prepare(*b, session, m) ?: true;
}

static void take_request(Session *session, Exchange *x, Backend *b, const Message *m,
                         bool allowed) {
    int r = allowed ? prepare_backend(session, &b, m) : true;
    Stream *stream = r > 0 ? stream_new(session, x) : NULL;
    Call *call;

    if (r == 0) {
        dispatch_refuse_congested(session->server, x);
        return;
    }
    if (!stream) {
        dispatch_refuse_start(session->server, x, r < 0 ? r : -ENOMEM);
        return;
    }

    if (!allowed)
        gate_refuse_tool(session, stream, 1, m);
    else if ((call = call_new(b, session, m, stream, 1)))
        forward_call(call, m);
    stream_release(stream);
}

void stateless_serve(Server *server, Exchange *x, const Caller *caller, Slice headers,
                     const Message *m) {
    Slice state = m->kind == MESSAGE_REQUEST && m->method != METHOD_LISTEN
                      ? message_get(m, FIELD_REQUEST_STATE)
                      : SLICE_NONE;
    bool allowed = m->method != METHOD_TOOL_CALL ||
                   access_allows_tool(&server->config->access, caller, message_get(m, FIELD_NAME));
    CLEANUP(credentials_clear) Credentials credentials = {0};
    Session *session;

    if (!gate_read_credentials(server, x, caller, &credentials) ||
        (state.data && allowed && parking_resume(server, x, caller, &credentials, headers, m)))
        return;
    if (!(state.data && pin_exists(server, caller->user, state)) &&
        !dispatch_may_begin_here(server, x))
        return;
    if (server->pool->restarting && !state.data) {
        dispatch_refuse(server, x, POOL_RESTARTING);
        return;
    }
    if (server->n_stateless >= server->config->max_sessions) {
        dispatch_refuse_session(server, x);
        return;
    }

    Backend *pinned = state.data ? pin_take(server, caller->user, state) : NULL;
    if (pinned && !digest_equal(&pinned->group->credentials.digest, &credentials.digest))
        pinned = NULL;

    Group *g = pinned ? pinned->group
                      : group_for_stateless(server, caller, &credentials,
                                            message_get(m, FIELD_META_CAPABILITIES));
    if (!g || !(session = session_new_stateless(g, caller, headers))) {
        if (g)
            group_collect(g);
        dispatch_refuse_start(server, x, -ENOMEM);
        return;
    }

    session->log_level = log_level_read(message_get(m, FIELD_META_LOG_LEVEL));
    if (gate_admit_stateless(session, x)) {
        if (m->kind == MESSAGE_REQUEST)
            take_request(session, x, pinned, m, allowed);
        else
            take_notification(session, x, m);
    }
    session_touch(session);
}
