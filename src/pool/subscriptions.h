/*
 * The resources that sessions have subscribed to. A shared process is subscribed to each for as
 * long as any of its sessions is.
 */
#pragma once

#include "pool/call.h"

/* As it is written, with its quotes. */
#define SUBSCRIPTION_URI_MAX 4096

#define SUBSCRIPTION_REFUSAL \
    "Invalid params: a URI is no string or is too long, or there are too many"

typedef enum SubscriptionChange {
    SUBSCRIPTION_FORWARD, /* the server must be asked */
    SUBSCRIPTION_DONE,    /* nothing changes for the server */
    SUBSCRIPTION_INVALID,
} SubscriptionChange;

/* Applies a client's resources/subscribe or resources/unsubscribe. Each `uri` is a JSON value. */
SubscriptionChange subscriptions_apply(Call *call, Slice uri);

/* For a listen: subscribes the process too, if need be. False if it is invalid. */
bool subscriptions_add(Backend *b, Session *session, Slice uri);

/* For a subscription that the server has not granted. */
void subscriptions_undo(Session *session, Slice uri);

/* Subscribes a new process to all that its sessions have been granted. */
void subscriptions_restore(Backend *b);

/* To be called when a session has come into a group, and before it leaves. */
void subscriptions_join(Session *session);
void subscriptions_leave(Session *session);

/* The group's URIs, each once, in an array that the caller frees. The strings are borrowed. */
char **subscriptions_list(Group *g);

/* Warns the subscribers that there is no process to send them updates. */
void subscriptions_note_loss(Group *g);

/* Sends notifications/resources/updated to those whom it concerns. */
void subscriptions_deliver(Group *g, const Message *notification);
