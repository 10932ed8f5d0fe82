#include "pool/dispatch.h"

#include <errno.h>

#include "pool/broadcast.h"
#include "pool/gate.h"
#include "pool/group.h"
#include "pool/inbound.h"
#include "pool/resume.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "pool/stall.h"
#include "pool/stateless.h"
#include "protocol/mcp/revision.h"
#include "protocol/token/user.h"

#define CALLS_PER_SESSION_MAX 4096

/* A server that is stuck is just when clients cancel, so that passes a fuller input than work. */
#define RELIEF_ALLOWANCE 2

void dispatch_refuse(Server *server, Exchange *x, const char *cause) {
    server->stats.outcomes[OUTCOME_REFUSED]++;
    stats_note_error(&server->stats, cause);
    exchange_end(x, LINK_UNAVAILABLE, cause);
}

void dispatch_refuse_session(Server *server, Exchange *x) {
    server_warn(server, "a client is turned away: there are %u sessions (maxSessions)",
                server->config->max_sessions);
    dispatch_refuse(server, x, "This server has too many sessions (maxSessions)");
}

void dispatch_refuse_roots(Server *server, Exchange *x) {
    server_warn(server, "a message is refused: " ROOTS_REFUSAL);
    exchange_end(x, LINK_FORBIDDEN, "Refused: " ROOTS_REFUSAL);
}

void dispatch_refuse_start(Server *server, Exchange *x, int error) {
    dispatch_refuse(server, x, launcher_explain(error));
}

void dispatch_refuse_congested(Server *server, Exchange *x) {
    server_warn(server, "a message is turned away: the server has not read the earlier ones");
    dispatch_refuse(server, x, "The server has not yet read the messages before this one");
}

bool dispatch_may_begin_here(const Server *server, Exchange *x) {
    if (x->draining)
        exchange_end(x, LINK_ELSEWHERE,
                     "Unavailable: this node is draining, and begins nothing new");
    else if (x->any_node && server->config->scope == SCOPE_USER)
        exchange_end(x, LINK_ELSEWHERE,
                     "Misdirected: a user's sessions belong on one node (scope)");
    else
        return true;
    return false;
}

static Session *open_session(Server *server, Exchange *x, const Caller *caller,
                             Transport transport) {
    Session *session = NULL;

    if (!dispatch_may_begin_here(server, x))
        return NULL;
    if (server->pool->restarting) {
        dispatch_refuse(server, x, POOL_RESTARTING);
        return NULL;
    }
    if (!gate_make_room_for_session(server, x, caller))
        return NULL;

    int r = session_new(server, transport, caller, &session);
    if (r < 0)
        dispatch_refuse_start(server, x, r);
    return session;
}

static bool note_caller(Session *session, Exchange *x, const Caller *caller) {
    int r = session_note_caller(session, caller);

    if (r < 0)
        dispatch_refuse_start(session->server, x, r);
    return r == 0;
}

static Session *find_session(Server *server, Exchange *x, const LinkOpen *open,
                             const Caller *caller) {
    Transport transport = x->operation == LINK_SSE_POST ? TRANSPORT_SSE : TRANSPORT_STREAMABLE;
    Session *session = session_find(server, open->session, caller->user);
    Slice version = open->protocol_version;

    if (!session || session->transport != transport) {
        exchange_end(x, LINK_NOT_FOUND, "Session not found: it has ended, or never was");
        return NULL;
    }
    if (transport == TRANSPORT_STREAMABLE && version.size > 0 && !revision_is_known(version) &&
        !slice_is(version, session->version)) {
        exchange_end(x, LINK_BAD_REQUEST,
                     "Unsupported MCP-Protocol-Version: send the one that the server agreed to");
        return NULL;
    }
    return note_caller(session, x, caller) ? session : NULL;
}

static bool brings_relief(const Envelope *body) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        if (m.kind != MESSAGE_RESPONSE &&
            (m.kind != MESSAGE_NOTIFICATION || m.method != METHOD_CANCELLED))
            return false;
    }
    return true;
}

/* Answers and cancellations are never turned away for these reasons, since they bring relief. */
static bool admit_requests(Session *session, Exchange *x, size_t n_requests) {
    const char *cause = NULL;

    if (session->retirement && n_requests > 0) {
        exchange_end(x, LINK_NOT_FOUND, "Session not found: it ends with its last calls");
        return false;
    }
    if (session->server->pool->restarting)
        cause = POOL_RESTARTING;
    else if (session->n_calls + n_requests > CALLS_PER_SESSION_MAX)
        cause = "This session has too many calls in flight";
    else if (stall_is_far_behind(session))
        cause = "This session has too many messages that its client has not read";
    if (!cause || n_requests == 0)
        return true;

    server_warn(session->server, "a call is turned away: %s", cause);
    dispatch_refuse(session->server, x, cause);
    return false;
}

static bool admit(Session *session, Exchange *x, const Caller *caller, const Envelope *body) {
    size_t n_requests = 0;
    bool needs_process = false;

    if (!gate_bind(session, x, caller))
        return false;
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        n_requests += m.kind == MESSAGE_REQUEST;
        needs_process |= inbound_needs_process(session, &m);
    }
    if (!admit_requests(session, x, n_requests))
        return false;

    if (session->group->backend && backend_congestion(session->group->backend) >
                                       (brings_relief(body) ? RELIEF_ALLOWANCE : 0)) {
        dispatch_refuse_congested(session->server, x);
        return false;
    }

    int r = needs_process ? group_start(session) : 0;
    if (r < 0)
        dispatch_refuse_start(session->server, x, r);
    return r == 0;
}

static void serve_initialize(Server *server, Exchange *x, const Caller *caller,
                             const Envelope *body) {
    Session *session = open_session(server, x, caller, TRANSPORT_STREAMABLE);

    if (!session)
        return;
    if (!admit(session, x, caller, body)) {
        session_end(session, &(Ending){.message = "Connection closed: it was turned away"});
        return;
    }
    session_announce(session, x);
    inbound_post(session, x, body);
}

/* A notification that carries roots is dropped later on, since nobody waits for an answer. */
static bool has_request_with_roots(const Envelope *body) {
    for (size_t i = 0; i < envelope_count(body); i++) {
        Message m = envelope_message(body, i);

        if (m.kind == MESSAGE_REQUEST && roots_are_carried(&m))
            return true;
    }
    return false;
}

static void serve_post(Server *server, Exchange *x, const LinkOpen *open, const Caller *caller,
                       const Envelope *body) {
    const char *fault = envelope_client_fault(body);

    if (fault) {
        exchange_end(x, LINK_BAD_REQUEST, fault);
        return;
    }
    if (!server->config->client_roots && has_request_with_roots(body)) {
        dispatch_refuse_roots(server, x);
        return;
    }
    if (x->operation == LINK_STATELESS_POST) {
        Message m = envelope_message(body, 0);

        stateless_serve(server, x, caller, open->param_headers, &m);
        return;
    }
    if (x->operation == LINK_MCP_POST && envelope_message(body, 0).method == METHOD_INITIALIZE) {
        serve_initialize(server, x, caller, body);
        return;
    }

    Session *session = find_session(server, x, open, caller);
    if (session && admit(session, x, caller, body))
        inbound_post(session, x, body);
}

/* A client that names no session of ours gets a new one, as it would without Last-Event-ID. */
static void serve_sse_stream(Server *server, Exchange *x, const LinkOpen *open,
                             const Caller *caller) {
    Session *session = session_find(server, open->session, caller->user);
    EventPlace place;

    if (session && session->transport == TRANSPORT_SSE && link_parse_place(open->place, &place)) {
        if (note_caller(session, x, caller))
            resume_stream(session, x, &place);
    } else if ((session = open_session(server, x, caller, TRANSPORT_SSE))) {
        session_touch(session);
        resume_stream(session, x, NULL);
    }
}

static void serve_sessions(Server *server, Exchange *x, const LinkOpen *open, const Caller *caller,
                           const Envelope *body) {
    Session *session;
    EventPlace place;

    if (body) {
        serve_post(server, x, open, caller, body);
    } else if (x->operation == LINK_SSE_GET) {
        serve_sse_stream(server, x, open, caller);
    } else if (!(session = find_session(server, x, open, caller))) {
        return;
    } else if (x->operation == LINK_MCP_GET) {
        resume_stream(session, x, link_parse_place(open->place, &place) ? &place : NULL);
    } else {
        session_end(session, &(Ending){.message = "Connection closed: the session was deleted"});
        exchange_end(x, LINK_DONE, NULL);
    }
}

/* A session from before the scope became broadcast must not have its answers sent to everyone. */
static bool is_for_old_session(Server *server, const LinkOpen *open, const Caller *caller,
                               const Envelope *body) {
    return body && envelope_count(body) > 0 && session_find(server, open->session, caller->user) &&
           envelope_message(body, 0).method != METHOD_INITIALIZE;
}

/* The limits of each session and process would add up to far more than a host has. */
static bool would_add_to_full_memory(const Pool *pool, const Envelope *body) {
    return body && buffer_memory_in_use() > terms_memory_limit(&pool->terms) &&
           !brings_relief(body);
}

static void refuse_for_memory(Server *server, Exchange *x) {
    server_warn(server, "a message is turned away: the pool holds too much (maxMessageSize)");
    dispatch_refuse(server, x, "The relay holds too many calls and unread messages");
}

void dispatch(Pool *pool, Exchange *x, const LinkOpen *open, const Envelope *body) {
    Server *server = pool_find_server(pool, open->server);
    Caller caller = {open->user.size > 0 ? open->user : SLICE(USER_ANONYMOUS), open->address,
                     open->claims, open->env_headers};

    if (pool->stopping)
        exchange_end(x, x->draining && open->session.size == 0 ? LINK_ELSEWHERE : LINK_UNAVAILABLE,
                     "Unavailable: " POOL_STOPPING);
    else if (!server)
        exchange_end(x, LINK_NOT_FOUND, "Unknown server");
    else if (x->operation < LINK_MCP_POST || x->operation > LINK_STATELESS_POST ||
             (body && !envelope_is_json(body)))
        exchange_end(x, LINK_BAD_REQUEST, "The pool cannot read this request from the front");
    else if (!gate_admit(server, x, &caller, body))
        return;
    else if (would_add_to_full_memory(pool, body))
        refuse_for_memory(server, x);
    else if (x->operation == LINK_HEALTH && server_is_failing(server))
        exchange_end(x, LINK_UNAVAILABLE, server->failure);
    else if (x->operation == LINK_HEALTH)
        exchange_end(x, LINK_DONE, NULL);
    else if (server_is_broadcast(server) && !is_for_old_session(server, open, &caller, body))
        broadcast_serve(server->broadcast, x, &caller, body);
    else
        serve_sessions(server, x, open, &caller, body);
}
