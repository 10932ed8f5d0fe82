#include "pool/request/dispatch.h"

#include "lib/session/session-page.h"
#include "pool/request/request-private.h"
#include "pool/service/broadcast.h"
#include "pool/service/kill.h"

static void request_clear(Request *r) {
    account_unref(&r->account);
    credentials_clear(&r->credentials);
}

static void turn_away(const Request *r, Verdict verdict) {
    Session *session = r->is_new ? pool_session_http(r->session) : NULL;

    request_refuse(r, verdict);
    if (session && session_is_stateless(session))
        session_touch(session);
    else if (session)
        session_end(session, &(CloseReason){.message = "Connection closed: it was turned away"});
}

static void serve_broadcast(Request *r) {
    Broadcast *b = service_broadcast(r->service);

    if (r->arrival.body)
        r->error = broadcast_post(b, r->exchange, &r->arrival.caller, r->arrival.body);
    else if (r->arrival.head.operation != LINK_MCP_DELETE)
        r->error = broadcast_add_stream(b, r->exchange);
    else
        exchange_end(r->exchange, LINK_DONE, NULL);
    if (r->error < 0)
        request_refuse(r, REFUSED_ERRNO);
}

static void serve_session(const Request *r) {
    Session *session = pool_session_http(r->session);
    LinkOperation operation = r->arrival.head.operation;
    EventCursor cursor;

    if (r->arrival.body) {
        if (r->is_new && !session_is_stateless(session))
            session_announce(session, r->exchange);
        request_take_messages(r);
    } else if (operation == LINK_MCP_DELETE && r->arrival.head.kills) {
        pool_session_kill(r->session, &(CloseReason){.message = KILLED});
        exchange_end(r->exchange, LINK_DONE, NULL);
    } else if (operation == LINK_MCP_DELETE) {
        session_end(session,
                    &(CloseReason){.message = "Connection closed: the session was deleted"});
        exchange_end(r->exchange, LINK_DONE, NULL);
    } else if (r->is_new) {
        session_touch(session);
        pool_session_resume(r->session, r->exchange, NULL);
    } else
        pool_session_resume(r->session, r->exchange,
                            link_parse_cursor(r->open->cursor, &cursor) ? &cursor : NULL);
}

void dispatch(Pool *pool, Services *services, Exchange *x, const LinkOpen *open,
              const Envelope *body) {
    Service *service = services_find(services, open->server);
    Caller caller = {open->user.size > 0 ? open->user : SLICE(USER_ANONYMOUS), open->address,
                     open->claims, open->env_headers};
    CLEANUP(request_clear)
    Request r = {.pool = pool,
                 .exchange = x,
                 .open = open,
                 .arrival = {.head = *exchange_head(x), .caller = caller, .body = body},
                 .service = service,
                 .server = service ? service_server(service) : NULL};
    Verdict verdict = request_admit(&r);

    if (verdict != ADMITTED)
        turn_away(&r, verdict);
    else if (r.arrival.head.operation == LINK_HEALTH)
        exchange_end(x, LINK_DONE, NULL);
    else if (r.arrival.head.operation == LINK_CACHED_LIST)
        serve_cached_list(&r);
    else if (r.arrival.is_broadcast)
        serve_broadcast(&r);
    else
        serve_session(&r);
}
