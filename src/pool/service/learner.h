/*
 * Starts a server with no client, and asks for its lists. That gets a first download out of the
 * way, gives the hub something to offer, and shows whether the server works, or takes a person's
 * key.
 */
#pragma once

#include "pool/service/service.h"

/* Has it learned soon, unless its lists are known or nobody could use them. */
void service_learn_if_new(Service *service);

typedef struct Survey {
    Slice tools; /* a JSON array, or absent if there is a `failure` */
    const char *failure;
    bool was_refused; /* the server was reached, and has said no or has exited */
    bool was_denied;  /* and it is a remote one, which has said that the credentials are why */
    bool has_timed_out;
    bool had_own_credentials; /* those of some person */
    Slice last_words;         /* of its process */
} Survey;

typedef struct LearnerWaiter {
    List node;
    void (*done)(struct LearnerWaiter *waiter, const Survey *survey);
} LearnerWaiter;

/*
 * For a health check. A server that needs a person's credentials is started with someone's, or with
 * none if none can be had. If the waiter is going to be told, it is in a list afterwards.
 */
void service_survey(Service *service, LearnerWaiter *waiter);
/* Returns why it cannot, or NULL if the waiter is going to be told. */
const char *service_learn_now(Service *service, LearnerWaiter *waiter);
/* Tries a person's own credentials, and notes whether the server takes them. */
void service_try_credentials(Service *service, Slice user);
bool service_is_trying_credentials(const Service *service, Slice user);
/* False unless those of that user are being tried. */
bool service_await_credentials(Service *service, Slice user, LearnerWaiter *waiter);
