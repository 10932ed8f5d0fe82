/*
 * The part of a request that runs over a pool's link.
 *
 * It keeps the id of every JSON-RPC request that the response has yet to answer. However the
 * exchange ends, those get errors, so no client is left waiting.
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
    bool carries_replies; /* to the requests in the body */
    Slice endpoint;       /* for HTTP+SSE: the URL for messages, up to the session id */
} PoolExchangeStart;

/* Sends the request with its body. From then on it answers the request. NULL without memory. */
PoolExchange *pool_exchange_open(HttpRequest *r, PoolLink *link, const PoolExchangeStart *start);

/* To be called when its request is freed. Tells the pool, if that still has work for it. */
void pool_exchange_free(PoolExchange **exchange);

/* Ends the request, because the pool or the front is going away. */
void pool_exchange_fail(PoolExchange *x, const char *cause);

/* For PoolLinkOps. */
int pool_exchange_on_frame(LinkEnd *end, const LinkFrame *frame);
void pool_exchange_on_lost(LinkEnd *end);

/* The same for the caller's login. Its calls are cancelled too. */
void pool_exchange_revoke(PoolExchange *x, const char *cause);

/*
 * For a front that stops: closes the GET streams and listens, which no call depends on. A session
 * of HTTP+SSE waits only a moment for its client to be back, so its stream stays until no call is
 * left.
 */
void pool_exchange_close_idle_streams(PoolLinks *links);
