#include "pool/subscriptions.h"

#include "base/strv.h"
#include "pool/feed.h"
#include "pool/group.h"
#include "pool/outbound.h"
#include "pool/server.h"
#include "protocol/json/json-text.h"

#define COUNT_MAX 1024
#define SIZE_MAX_IN_ALL (64 * KIB)

/* A URI that sessions of a group have subscribed to. */
typedef struct Topic {
    List node;
    TableEntry entry;
    size_t n_sessions;
    char uri[];
} Topic;

typedef struct Uri {
    char text[SUBSCRIPTION_URI_MAX + 1];
} Uri;

/* NULL unless it is a string that can be kept. */
static const char *uri_read(Slice value, Uri *uri) {
    Slice content = json_string_content(value, uri->text, sizeof uri->text - 1);

    if (!content.data || value.size > SUBSCRIPTION_URI_MAX ||
        memchr(content.data, '\0', content.size))
        return NULL;
    memmove(uri->text, content.data, content.size);
    uri->text[content.size] = '\0';
    return uri->text;
}

static uint64_t key_of(const char *uri) {
    Digest digest = digest_of(slice_of(uri));

    return digest_key(&digest);
}

static Topic *topic_find(Group *g, const char *uri) {
    Topic *topic = TABLE_FIND(&g->topics_by_uri, key_of(uri), Topic, entry);

    return topic && strcmp(topic->uri, uri) == 0 ? topic : NULL;
}

/* Returns how many sessions have it now: 0 without memory. */
static size_t topic_join(Group *g, const char *uri) {
    Topic *topic = topic_find(g, uri);

    if (!topic && (topic = calloc(1, sizeof *topic + strlen(uri) + 1))) {
        slice_copy_to(topic->uri, slice_of(uri));
        list_init(&topic->node);
        list_append(&g->topics, &topic->node);
        table_insert(&g->topics_by_uri, &topic->entry, key_of(uri));
    }
    return topic ? ++topic->n_sessions : 0;
}

/* Says whether that was the last. */
static bool topic_leave(Group *g, const char *uri) {
    Topic *topic = topic_find(g, uri);

    if (!topic || --topic->n_sessions > 0)
        return false;
    table_remove(&g->topics_by_uri, &topic->entry);
    list_remove(&topic->node);
    free(topic);
    return true;
}

static void note_subscriber(Session *session) {
    list_remove(&session->subscriber_node);
    if (session->subscriptions && *session->subscriptions)
        list_append(&session->group->subscribers, &session->subscriber_node);
}

static void note_change(Session *session) {
    note_subscriber(session);
    archive_note_change(session);
    if (session->group->backend)
        backend_touch(session->group->backend);
}

/* Whether a client's request for it waits for the server's answer. */
static bool is_pending(const Backend *b, const char *uri) {
    Uri other;

    LIST_FOREACH(Call, call, &b->calls, backend_node)
        if (call->adds_subscription && call->is_sent && uri_read(call->uri, &other) &&
            strcmp(other.text, uri) == 0)
            return true;
    return false;
}

/* For a URI that the session does not have. Returns how many sessions have it now, or 0. */
static size_t add(Session *session, const char *uri) {
    size_t size = strlen(uri), n_uris = 0, n_sessions;

    for (char **other = session->subscriptions; other && *other; other++, n_uris++)
        size += strlen(*other);
    if (size > SIZE_MAX_IN_ALL || n_uris >= COUNT_MAX ||
        !(n_sessions = topic_join(session->group, uri)))
        return 0;
    if (strv_push(&session->subscriptions, slice_of(uri)) < 0) {
        topic_leave(session->group, uri);
        return 0;
    }
    note_change(session);
    return n_sessions;
}

static void drop(Session *session, const char *uri) {
    size_t n = strv_length(session->subscriptions);

    for (size_t i = 0; i < n; i++)
        if (strcmp(session->subscriptions[i], uri) == 0) {
            topic_leave(session->group, uri);
            free(session->subscriptions[i]);
            session->subscriptions[i] = session->subscriptions[n - 1];
            session->subscriptions[n - 1] = NULL;
            note_change(session);
            return;
        }
}

SubscriptionChange subscriptions_apply(Call *call, Slice value) {
    Session *session = call->session;
    Uri storage;
    const char *uri = uri_read(value, &storage);

    if (!uri)
        return SUBSCRIPTION_INVALID;
    if (call->method == METHOD_UNSUBSCRIBE) {
        drop(session, uri);
        return topic_find(session->group, uri) ? SUBSCRIPTION_DONE : SUBSCRIPTION_FORWARD;
    }
    if (strv_contains(session->subscriptions, uri))
        return group_is_shared(session->group) ? SUBSCRIPTION_DONE : SUBSCRIPTION_FORWARD;

    size_t n_sessions = add(session, uri);
    if (n_sessions == 0)
        return SUBSCRIPTION_INVALID;
    call->adds_subscription = true;
    return n_sessions > 1 && !is_pending(call->backend, uri) ? SUBSCRIPTION_DONE
                                                             : SUBSCRIPTION_FORWARD;
}

bool subscriptions_add(Backend *b, Session *session, Slice value) {
    Uri storage;
    const char *uri = uri_read(value, &storage);

    if (!uri || strv_contains(session->subscriptions, uri))
        return uri;

    size_t n_sessions = add(session, uri);
    if (n_sessions == 1)
        backend_request_with(b, "resources/subscribe", "uri", uri);
    return n_sessions > 0;
}

void subscriptions_undo(Session *session, Slice value) {
    Uri uri;

    if (uri_read(value, &uri))
        drop(session, uri.text);
}

void subscriptions_join(Session *session) {
    Group *g = session->group;
    /* One that is not ready will be told of all the topics. */
    Backend *b = g->backend && backend_is_ready(g->backend) ? g->backend : NULL;
    bool changed = false;

    for (char **uri = session->subscriptions; uri && *uri; uri++) {
        if (topic_join(g, *uri) != 1 || !b)
            continue;
        changed = true;
        if (!b->is_modern)
            backend_request_with(b, "resources/subscribe", "uri", *uri);
    }
    note_subscriber(session);
    if (changed) {
        feed_refresh(b);
        backend_touch(b);
    }
}

void subscriptions_leave(Session *session) {
    Group *g = session->group;
    Backend *b =
        g->backend && group_is_shared(g) && backend_is_ready(g->backend) ? g->backend : NULL;
    bool changed = false;

    if (!list_linked(&session->subscriber_node))
        return;
    list_remove(&session->subscriber_node);
    for (char **uri = session->subscriptions; *uri; uri++) {
        if (!topic_leave(g, *uri) || !b)
            continue;
        changed = true;
        if (!b->is_modern)
            backend_request_with(b, "resources/unsubscribe", "uri", *uri);
    }
    if (changed) {
        feed_refresh(b);
        backend_touch(b);
    }
}

void subscriptions_restore(Backend *b) {
    LIST_FOREACH(Topic, topic, &b->group->topics, node)
        backend_request_with(b, "resources/subscribe", "uri", topic->uri);
}

char **subscriptions_list(Group *g) {
    char **uris = calloc(g->topics_by_uri.count + 1, sizeof *uris), **next = uris;

    LIST_FOREACH(Topic, topic, &g->topics, node)
        if (uris)
            *next++ = topic->uri;
    return uris;
}

/* An update may name a part of the resource that was subscribed to. */
static bool covers(const char *subscribed, const char *uri) {
    size_t n = strlen(subscribed);

    return n > 0 && strncmp(subscribed, uri, n) == 0 &&
           (subscribed[n - 1] == '/' || strchr("/?#", uri[n]));
}

void subscriptions_deliver(Group *g, const Message *notification) {
    Uri uri;

    if (!uri_read(message_get(notification, FIELD_URI), &uri))
        return;
    LIST_FOREACH(Session, session, &g->subscribers, subscriber_node)
        for (char **subscribed = session->subscriptions; *subscribed; subscribed++)
            if (covers(*subscribed, uri.text)) {
                outbound_send_news(session, notification);
                break;
            }
}

void subscriptions_note_loss(Group *g) {
    Rope notice = rope_of(SLICE(SESSION_WARNING("The server's process has ended. Resource updates "
                                                "will resume after your next request")),
                          NULL);

    LIST_FOREACH(Session, session, &g->subscribers, subscriber_node)
        if (session_is_revivable(session) && session->main)
            stream_send(session->main, &notice);
}
