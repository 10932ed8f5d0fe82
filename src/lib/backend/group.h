/*
 * The clients that are served by one backend at a time, and the resources that they have subscribed
 * to. A group outlives its backends.
 */
#pragma once

#include "lib/backend/client.h"
#include "lib/backend/context.h"

typedef struct Backend Backend;

typedef enum Sharing { SHARING_NONE, SHARING_ONE_USER, SHARING_ALL_USERS } Sharing;

/*
 * A stateless group has only stateless clients. Any other shared group may have both kinds. Returns
 * NULL if out of memory.
 */
Group *group_new(BackendContext *context, Sharing sharing, bool is_stateless, void *owner);

/* Its clients must have left, and its backends must have been freed. */
void group_free(Group **group);

void *group_owner(const Group *g);
Sharing group_sharing(const Group *g);
bool group_is_shared(const Group *g);
bool group_is_stateless(const Group *g);

/* Returns the backend that takes new calls, or NULL. */
Backend *group_backend(const Group *g);

/* These also add or remove the client's subscriptions in the group. */
void group_add(Group *g, Client *client);
void group_remove(Client *client);

size_t group_count_clients(const Group *g);

/*
 * These return the client after `client`, or the first if that is NULL. group_next_subscriber()
 * skips clients with no subscription.
 */
Client *group_next_client(const Group *g, const Client *client);
Client *group_next_subscriber(const Group *g, const Client *client);

/* `uri` must be new to the client. Returns false if it has too many, or if out of memory. */
bool group_subscribe(Client *client, const char *uri);
void group_unsubscribe(Client *client, const char *uri);

/* Subscriptions keep the backend from being idle only while the client has a stream open. */
void group_set_listening(Client *client, bool is_listening);

size_t group_count_resources(const Group *g);
size_t group_count_subscribers(Group *g, const char *uri);

/* Visits each subscribed URI once. */
void group_visit_subscriptions(Group *g, void (*visit)(void *userdata, const char *uri),
                               void *userdata);

/* Returns the URIs in a NULL-terminated array. The caller frees the array, but not the strings. */
char **group_list_subscriptions(Group *g);
