#pragma once

#include "front/pools/pool-exchange.h"
#include "lib/contract/link.h"

/* A request that the response has yet to answer. */
typedef struct PendingId {
    List node;
    uint32_t serial;
    Slice id;
    char storage[];
} PendingId;

struct PoolExchange {
    HttpRequest *request;
    const SharedSettings *shared;
    const FrontConfig *config;
    LinkEnd end;
    LinkOperation operation;
    EdgeChoice edge;
    bool is_listen, is_oauth;
    bool has_calls;    /* it is a POST whose response is to carry replies */
    bool passes_calls; /* it is one whose calls are answered elsewhere */
    List pending;
    Buffer endpoint;  /* for HTTP+SSE: the URL for messages, up to the session id */
    char session[33]; /* for HTTP+SSE: the one in the ids of its events */
    bool resumable, is_primed;
    EventCursor cursor; /* of the latest event */
};

/* exchange.c */

int pool_exchange_add_pending(PoolExchange *x, uint32_t serial, Slice id);
void pool_exchange_forget_pending(PoolExchange *x, uint32_t serial);
void pool_exchange_forget_all_pending(PoolExchange *x);

/* Gives the pool credit for what nginx has taken. */
void pool_exchange_grant_credit(void *exchange);

bool pool_exchange_is_stream(const PoolExchange *x);

/* Answers what is pending with that error, and frees the request. */
void pool_exchange_conclude(PoolExchange *x, const char *message);
