/*
 * The resources that sessions have subscribed to. A shared process is subscribed to each for as
 * long as any of its sessions is.
 */
#pragma once

#include "pool/backend.h"

typedef enum SubscriptionChange {
    SUBSCRIPTION_FORWARD, /* the server must be asked */
    SUBSCRIPTION_DONE,    /* nothing changes for the server */
    SUBSCRIPTION_TOO_MANY,
} SubscriptionChange;

/* Applies a client's resources/subscribe or resources/unsubscribe. */
SubscriptionChange subscriptions_apply(Session *session, const Message *request);

/* For a subscription that the server has not granted. `uri` is a JSON value. */
void subscriptions_undo(Session *session, Slice uri);

/* Subscribes a new process to all that its sessions have been granted. */
void subscriptions_restore(Backend *b);

/* Unsubscribes the process from what only this session, which has left it, was subscribed to. */
void subscriptions_withdraw(Backend *b, const Session *session);

/* Sends notifications/resources/updated to those whom it concerns. */
void subscriptions_deliver(Group *g, const Message *notification);
