/*
 * The part of an HTTP request that runs over a pool's link.
 *
 * It keeps the id of every JSON-RPC request that the response has yet to answer. However the
 * exchange ends, those requests get errors, so no client is left waiting.
 */
#pragma once

#include "front/http/request.h"
#include "lib/config/front-config.h"
#include "lib/contract/link.h"
#include "lib/link/pool-link.h"

typedef struct PoolExchange PoolExchange;

typedef struct PoolExchangeStart {
    LinkOperation operation;
    const LinkOpen *open;
    const FrontConfig *config;
    EdgeChoice edge;
    bool is_listen, is_oauth;
    bool carries_replies; /* the response is to answer the requests in the body */
    Slice endpoint;       /* for HTTP+SSE: the URL for messages, up to the session id */

    /*
     * For HTTP+SSE: called if the stream has stayed open through the exit of a pool that restarts.
     * The owner must then call pool_exchange_reattach(), or end the request.
     */
    void (*detached)(HttpRequest *r);
} PoolExchangeStart;

/*
 * Sends the request and its body to the pool. From then on the exchange answers the request.
 * Returns NULL if out of memory.
 */
PoolExchange *pool_exchange_open(HttpRequest *r, PoolLink *link, const PoolExchangeStart *start);

/* Resumes the stream in the client's place. The official clients would begin a new session. */
void pool_exchange_reattach(PoolExchange *x, PoolLink *link, LinkOpen open);

/* Call when the HTTP request is freed. Notifies the pool if the exchange is still open there. */
void pool_exchange_free(PoolExchange **exchange);

/* Ends the request with an error, as when the pool or the front is going away. */
void pool_exchange_fail(PoolExchange *x, const char *cause);

/* For PoolLinkOps. */
int pool_exchange_on_frame(LinkEnd *end, const LinkFrame *frame);
void pool_exchange_on_lost(LinkEnd *end);

/* Like pool_exchange_fail(), for revoked authentication. The pool also cancels the calls. */
void pool_exchange_revoke(PoolExchange *x, const char *cause);

/*
 * For shutdown: closes the GET streams and listens, which no call depends on. An HTTP+SSE session
 * waits only briefly for its client to reconnect, so its stream stays open until no call is left.
 */
void pool_exchange_close_idle_streams(PoolLinks *links);
