/*
 * Starts a server with no client, and asks for its lists. That gets a first download out of the
 * way, gives the hub something to offer, and shows whether the server works, or takes a person's
 * key.
 */
#pragma once

#include "pool/service/service.h"

/* Has it learned soon, unless its lists are known or nobody could use them. */
void prefetch_if_new(Service *service);

typedef struct PrefetchResult {
    Slice tools; /* a JSON array, or absent if there is a `failure` */
    const char *failure;
    bool was_refused; /* the server was reached, and has said no or has exited */
    bool was_denied;  /* and it is a remote one, which has said that the credentials are why */
    bool has_timed_out;
    bool had_own_credentials; /* those of some person */
    Slice stderr_tail;        /* of its process */
} PrefetchResult;

typedef struct PrefetchWaiter {
    List node;
    void (*done)(struct PrefetchWaiter *waiter, const PrefetchResult *fetched);
} PrefetchWaiter;

/*
 * For a health check. A server that needs a person's credentials is started with someone's, or with
 * none if none can be had. If the waiter is going to be told, it is in a list afterwards.
 */
void prefetch_for_health_check(Service *service, PrefetchWaiter *waiter);
/* Returns why it cannot, or NULL if the waiter is going to be told. */
const char *prefetch_now(Service *service, PrefetchWaiter *waiter);
/* Tries a person's own credentials, and notes whether the server takes them. */
void service_try_credentials(Service *service, Slice user);
bool service_is_trying_credentials(const Service *service, Slice user);
/* False unless those of that user are being tried. */
bool service_await_credentials(Service *service, Slice user, PrefetchWaiter *waiter);
