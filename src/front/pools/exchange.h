/*
 * The part of a request that runs over a pool's link.
 *
 * It keeps the id of every JSON-RPC request that the response has yet to answer. However the
 * exchange ends, those get errors, so no client is left waiting.
 */
#pragma once

#include "config/front-config.h"
#include "front/http/request.h"
#include "links/pool-link.h"
#include "protocol/link/link.h"

typedef struct Exchange Exchange;

typedef struct ExchangeStart {
    LinkOperation operation;
    const LinkOpen *open;
    const FrontConfig *config;
    EdgeChoice edge;
    bool is_listen, is_oauth;
    bool carries_replies; /* to the requests in the body */
    Slice endpoint;       /* for HTTP+SSE: the URL for messages, up to the session id */
} ExchangeStart;

/* Sends the request with its body. From then on it answers the request. NULL without memory. */
Exchange *exchange_open(Request *r, PoolLink *link, const ExchangeStart *start);

/* To be called when its request is freed. Tells the pool, if that still has work for it. */
void exchange_free(Exchange **exchange);

/* Ends the request, because the pool or the front is going away. */
void exchange_fail(Exchange *x, const char *cause);

/* For PoolLinkOps. */
int exchange_on_frame(LinkEnd *end, const LinkFrame *frame);
void exchange_on_lost(LinkEnd *end);

/* The same for the caller's login. Its calls are cancelled too. */
void exchange_revoke(Exchange *x, const char *cause);

/*
 * For a front that stops: closes the GET streams and listens, which no call depends on. A session
 * of HTTP+SSE waits only a moment for its client to be back, so its stream stays until no call is
 * left.
 */
void exchange_close_idle_streams(PoolLinks *links);
