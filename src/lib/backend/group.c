#include "lib/backend/backend-private.h"
#include "lib/base/digest.h"
#include "lib/base/strv.h"

/* Per client. */
#define SUBSCRIPTIONS_MAX 1024
#define SUBSCRIPTIONS_SIZE_MAX (64 * KIB)

/* A URI that clients of the group have subscribed to. */
typedef struct Resource {
    List node;
    TableEntry entry;
    size_t n_subscribers;
    List subscriptions;
    char uri[];
} Resource;

typedef struct Subscription {
    List node;
    TableEntry entry;
    Client *client;
} Subscription;

Group *group_new(BackendContext *context, Sharing sharing, bool is_stateless, void *owner) {
    Group *g = malloc(sizeof *g);

    if (!g)
        return NULL;
    *g = (Group){
        .context = context, .owner = owner, .sharing = sharing, .is_stateless = is_stateless};
    list_init(&g->clients);
    list_init(&g->subscribers);
    list_init(&g->resources);
    fan_out_init(&g->notices, &notice_ops);
    return g;
}

void group_free(Group **group) {
    Group *g = TAKE_PTR(*group);

    if (!g)
        return;
    table_clear(&g->resources_by_uri);
    table_clear(&g->subscriptions);
    fan_out_clear(&g->notices);
    free(g);
}

void *group_owner(const Group *g) {
    return g->owner;
}

Sharing group_sharing(const Group *g) {
    return g->sharing;
}

bool group_is_shared(const Group *g) {
    return g->sharing != SHARING_NONE;
}

bool group_is_stateless(const Group *g) {
    return g->is_stateless;
}

Backend *group_backend(const Group *g) {
    return g->backend;
}

size_t group_count_clients(const Group *g) {
    return g->n_clients;
}

Client *group_next_client(const Group *g, const Client *client) {
    return LIST_NEXT(&g->clients, client, Client, group_node);
}

Client *group_next_subscriber(const Group *g, const Client *client) {
    return LIST_NEXT(&g->subscribers, client, Client, subscriber_node);
}

static uint64_t key_of(Slice uri) {
    Digest digest = digest_of(uri);

    return digest_key(&digest);
}

static Resource *resource_find(Group *g, Slice uri) {
    Resource *resource = TABLE_FIND(&g->resources_by_uri, key_of(uri), Resource, entry);

    return resource && slice_is(uri, resource->uri) ? resource : NULL;
}

/* The low bits of an address are always the same. */
static uint64_t subscription_key(const Resource *resource, const Client *c) {
    return resource->entry.key + ((uintptr_t)c >> 4);
}

static bool resource_ref(Client *c, const char *uri) {
    AUTO_FREE Subscription *s = malloc(sizeof *s);
    Group *g = c->group;
    Resource *resource = resource_find(g, slice_of(uri));

    if (s && !resource && (resource = calloc(1, sizeof *resource + strlen(uri) + 1))) {
        slice_copy_to(resource->uri, slice_of(uri));
        list_init(&resource->node);
        list_init(&resource->subscriptions);
        list_append(&g->resources, &resource->node);
        table_insert(&g->resources_by_uri, &resource->entry, key_of(slice_of(uri)));
    }
    if (!s || !resource)
        return false;
    *s = (Subscription){.client = c};
    list_init(&s->node);
    list_append(&resource->subscriptions, &s->node);
    table_insert(&g->subscriptions, &TAKE_PTR(s)->entry, subscription_key(resource, c));
    resource->n_subscribers++;
    return true;
}

static void resource_unref(Group *g, const Client *c, const char *uri) {
    Resource *resource = resource_find(g, slice_of(uri));
    Subscription *s =
        resource ? TABLE_FIND(&g->subscriptions, subscription_key(resource, c), Subscription, entry)
                 : NULL;

    if (!s)
        return;
    table_remove(&g->subscriptions, &s->entry);
    list_remove(&s->node);
    free(s);
    if (--resource->n_subscribers > 0)
        return;
    table_remove(&g->resources_by_uri, &resource->entry);
    list_remove(&resource->node);
    free(resource);
}

/* An update may name a part of the resource that was subscribed to. */
void group_gather_subscribers(Group *g, const char *uri, List *recipients) {
    for (size_t n = 1; uri[n - 1]; n++) {
        Resource *resource =
            uri[n - 1] == '/' || strchr("/?#", uri[n]) ? resource_find(g, (Slice){uri, n}) : NULL;

        if (resource)
            LIST_FOREACH(Subscription, s, &resource->subscriptions, node)
                list_append(recipients, &s->client->notice_node);
    }
}

static void count_as_listener(Group *g, Client *c, bool counts) {
    if (counts == c->is_counted_as_listener)
        return;
    c->is_counted_as_listener = counts;
    g->n_listeners += counts ? 1 : -1;
    if (g->backend && g->n_listeners == counts)
        backend_touch(g->backend);
}

static void file_as_subscriber(Client *c) {
    bool has_any = c->info.subscriptions && *c->info.subscriptions;

    if (!has_any)
        list_remove(&c->subscriber_node);
    else if (!list_linked(&c->subscriber_node))
        list_append(&c->group->subscribers, &c->subscriber_node);
    count_as_listener(c->group, c, has_any && c->is_listening);
}

void group_set_listening(Client *c, bool is_listening) {
    c->is_listening = is_listening;
    file_as_subscriber(c);
}

void group_add(Group *g, Client *c) {
    c->group = g;
    list_append(&g->clients, &c->group_node);
    g->n_clients++;
    for (char **uri = c->info.subscriptions; uri && *uri; uri++)
        resource_ref(c, *uri);
    file_as_subscriber(c);
}

void group_remove(Client *c) {
    Group *g = TAKE_PTR(c->group);

    for (char **uri = c->info.subscriptions; uri && *uri; uri++)
        resource_unref(g, c, *uri);
    list_remove(&c->subscriber_node);
    count_as_listener(g, c, false);
    list_remove(&c->group_node);
    list_remove(&c->notice_node);
    g->n_clients--;
}

static void note_subscriptions_changed(Client *c) {
    file_as_subscriber(c);
    client_note_change(c, false);
    if (c->group->backend)
        backend_touch(c->group->backend);
}

bool group_subscribe(Client *c, const char *uri) {
    size_t size = strlen(uri), n_uris = 0;

    for (char **other = c->info.subscriptions; other && *other; other++, n_uris++)
        size += strlen(*other);
    if (size > SUBSCRIPTIONS_SIZE_MAX || n_uris >= SUBSCRIPTIONS_MAX || !resource_ref(c, uri))
        return false;
    if (strv_push(&c->info.subscriptions, slice_of(uri)) < 0) {
        resource_unref(c->group, c, uri);
        return false;
    }
    note_subscriptions_changed(c);
    return true;
}

void group_unsubscribe(Client *c, const char *uri) {
    char **uris = c->info.subscriptions;
    size_t n = strv_length(uris);

    for (size_t i = 0; i < n; i++)
        if (strcmp(uris[i], uri) == 0) {
            resource_unref(c->group, c, uri);
            free(uris[i]);
            uris[i] = uris[n - 1];
            uris[n - 1] = NULL;
            note_subscriptions_changed(c);
            return;
        }
}

size_t group_count_resources(const Group *g) {
    return g->resources_by_uri.count;
}

size_t group_count_subscribers(Group *g, const char *uri) {
    const Resource *resource = resource_find(g, slice_of(uri));

    return resource ? resource->n_subscribers : 0;
}

void group_visit_subscriptions(Group *g, void (*visit)(void *userdata, const char *uri),
                               void *userdata) {
    LIST_FOREACH(Resource, resource, &g->resources, node)
        visit(userdata, resource->uri);
}

char **group_list_subscriptions(Group *g) {
    char **uris = calloc(g->resources_by_uri.count + 1, sizeof *uris), **next = uris;

    LIST_FOREACH(Resource, resource, &g->resources, node)
        if (uris)
            *next++ = resource->uri;
    return uris;
}
