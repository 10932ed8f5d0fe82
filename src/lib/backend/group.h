/*
 * The clients that are served by one backend at a time, and the resources that they have subscribed
 * to. A group outlives its backends.
 */
#pragma once

#include "lib/backend/client.h"
#include "lib/backend/context.h"

typedef struct Backend Backend;

typedef enum Sharing { SHARING_NONE, SHARING_ONE_USER, SHARING_ALL_USERS } Sharing;

/* The clients of a stateless one all are. Another that is shared may have both kinds. NULL without
 * memory. */
Group *group_new(BackendContext *context, Sharing sharing, bool is_stateless, void *owner);

/* After its clients and backends. */
void group_free(Group **group);

void *group_owner(const Group *g);
Sharing group_sharing(const Group *g);
bool group_is_shared(const Group *g);
bool group_is_stateless(const Group *g);

/* The one that takes new calls, or NULL. */
Backend *group_backend(const Group *g);

/* The client brings its subscriptions, and takes them along. */
void group_add(Group *g, Client *client);
void group_remove(Client *client);

size_t group_count_clients(const Group *g);

/* The one after `client`, or with NULL the first. The second passes by those with no subscription.
 */
Client *group_next_client(const Group *g, const Client *client);
Client *group_next_subscriber(const Group *g, const Client *client);

/* For a URI that the client does not have. False without memory, or if it has too many. */
bool group_subscribe(Client *client, const char *uri);
void group_unsubscribe(Client *client, const char *uri);

/* Whether it has a stream open for updates. Only then do its subscriptions hold the backend. */
void group_set_listening(Client *client, bool is_listening);

size_t group_count_resources(const Group *g);
size_t group_count_subscribers(Group *g, const char *uri);

/* Each URI once. */
void group_visit_subscriptions(Group *g, void (*visit)(void *userdata, const char *uri),
                               void *userdata);

/* The same, borrowed, in an array that ends with NULL and that the caller frees. */
char **group_list_subscriptions(Group *g);
