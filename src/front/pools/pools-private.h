#pragma once

#include "front/pools/exchange.h"
#include "protocol/link/catalog.h"

/* A request that the response has yet to answer. */
typedef struct Pending {
    List node;
    uint32_t serial;
    Slice id;
    char storage[];
} Pending;

struct Exchange {
    Request *request;
    const Terms *terms;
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
    EventPlace place; /* of the latest event */
};

/* exchange.c */

int exchange_add_pending(Exchange *x, uint32_t serial, Slice id);
void exchange_forget_pending(Exchange *x, uint32_t serial);
void exchange_forget_all_pending(Exchange *x);

/* Gives the pool credit for what nginx has taken. */
void exchange_grant_credit(void *exchange);

bool exchange_is_stream(const Exchange *x);

/* Answers what is pending with that error, and frees the request. */
void exchange_conclude(Exchange *x, const char *message);
