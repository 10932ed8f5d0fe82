/*
 * Starts a server with no client, to learn its lists. So a first download is over before anyone
 * waits for it, and the hub has something to offer from the first list on.
 */
#pragma once

#include "pool/service/service.h"

/* Has it learned soon, unless its lists are known or nobody could use them. */
void service_learn_if_new(Service *service);

typedef struct LearnerWaiter {
    List node;
    /* `tools` is a JSON array, or absent if there is a `failure`. */
    void (*done)(struct LearnerWaiter *waiter, Slice tools, const char *failure);
} LearnerWaiter;

/* Learns them now in any case. Returns why it cannot, or NULL if the waiter is going to be told. */
const char *service_learn_now(Service *service, LearnerWaiter *waiter);
