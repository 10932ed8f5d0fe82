/*
 * Prefetch: starts a server with no client, and asks for its lists. That gets a first download out
 * of the way, fills the list cache for the hub, and shows whether the server works, or whether it
 * accepts a user's credentials.
 */
#pragma once

#include "pool/service/service.h"

/* Schedules a prefetch, unless the lists are cached or nobody could use them. */
void prefetch_if_new(Service *service);
/* A failure is remembered for a moment, unless the server is then seen to start. */
void prefetch_forget_failed_starts(Service *service);

typedef struct PrefetchResult {
    Slice tools; /* a JSON array, or absent if there is a `failure` */
    const char *failure;
    bool was_refused; /* the server was reached, and has refused or has exited */
    bool was_denied;  /* it is a remote server, and has refused because of the credentials */
    bool has_timed_out;
    bool had_own_credentials; /* the prefetch ran with some user's credentials */
    Slice stderr_tail;        /* of its process */
} PrefetchResult;

typedef struct PrefetchWaiter {
    List node;
    void (*done)(struct PrefetchWaiter *waiter, const PrefetchResult *fetched);
} PrefetchWaiter;

/*
 * A server that needs user credentials is started with borrowed ones, or with none if none are
 * available. If the waiter is going to be called, its `node` is linked on return.
 */
void prefetch_for_health_check(Service *service, PrefetchWaiter *waiter);
/* Returns an error message, or NULL if the waiter is going to be called. */
const char *prefetch_now(Service *service, PrefetchWaiter *waiter);
/* Starts a prefetch with the user's credentials, and records whether the server accepts them. */
void service_try_credentials(Service *service, Slice user);
bool service_is_trying_credentials(const Service *service, Slice user);
/* Waits for the trial of the user's credentials. Returns false if none is under way. */
bool service_await_credentials(Service *service, Slice user, PrefetchWaiter *waiter);
