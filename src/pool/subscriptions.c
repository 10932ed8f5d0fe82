#include "pool/subscriptions.h"

#include "base/strv.h"
#include "pool/call.h"
#include "pool/group.h"
#include "pool/server.h"
#include "protocol/json-text.h"

#define COUNT_MAX 1024
#define SIZE_MAX_IN_ALL (64 * KIB)

typedef struct Uri {
    char text[MESSAGE_ID_MAX + 1];
} Uri;

/* NULL unless it is a string that can be kept. */
static const char *uri_read(Slice value, Uri *uri) {
    Slice content = json_string_content(value, uri->text, sizeof uri->text - 1);

    if (!content.data || memchr(content.data, '\0', content.size))
        return NULL;
    memmove(uri->text, content.data, content.size);
    uri->text[content.size] = '\0';
    return uri->text;
}

/* The first session of the group that has it, other than `except`. */
static const Session *holder_of(const Group *g, const char *uri, const Session *except) {
    LIST_FOREACH(Session, session, &g->subscribers, subscriber_node)
        if (session != except && strv_contains(session->subscriptions, uri))
            return session;
    return NULL;
}

/* Whether a client's request for it waits for the server's answer. */
static bool is_pending(const Backend *b, const char *uri) {
    Uri other;

    LIST_FOREACH(Call, call, &b->calls, backend_node)
        if (call->method == METHOD_SUBSCRIBE && uri_read(call->uri, &other) &&
            strcmp(other.text, uri) == 0)
            return true;
    return false;
}

static void note_change(Session *session) {
    group_note_subscriptions(session);
    archive_note_change(session);
    if (session->group->backend)
        backend_touch(session->group->backend);
}

static bool add(Session *session, const char *uri) {
    size_t size = strlen(uri);

    if (strv_contains(session->subscriptions, uri))
        return true;
    for (char **other = session->subscriptions; other && *other; other++)
        size += strlen(*other);
    if (size > SIZE_MAX_IN_ALL || strv_length(session->subscriptions) >= COUNT_MAX ||
        strv_push(&session->subscriptions, slice_of(uri)) < 0)
        return false;
    note_change(session);
    return true;
}

static void drop(Session *session, const char *uri) {
    size_t n = strv_length(session->subscriptions);

    for (size_t i = 0; i < n; i++)
        if (strcmp(session->subscriptions[i], uri) == 0) {
            free(session->subscriptions[i]);
            session->subscriptions[i] = session->subscriptions[n - 1];
            session->subscriptions[n - 1] = NULL;
            note_change(session);
            return;
        }
}

SubscriptionChange subscriptions_apply(Session *session, const Message *request) {
    Slice value = message_get(request, FIELD_URI);
    const Group *g = session->group;
    Uri storage;
    const char *uri = uri_read(value, &storage);

    if (!uri)
        return json_is_string(value) ? SUBSCRIPTION_TOO_MANY : SUBSCRIPTION_FORWARD;
    if (request->method == METHOD_UNSUBSCRIBE) {
        drop(session, uri);
        return holder_of(g, uri, NULL) ? SUBSCRIPTION_DONE : SUBSCRIPTION_FORWARD;
    }
    if (!add(session, uri))
        return SUBSCRIPTION_TOO_MANY;
    return holder_of(g, uri, session) && !is_pending(g->backend, uri) ? SUBSCRIPTION_DONE
                                                                      : SUBSCRIPTION_FORWARD;
}

void subscriptions_undo(Session *session, Slice value) {
    Uri uri;

    if (uri_read(value, &uri))
        drop(session, uri.text);
}

void subscriptions_restore(Backend *b) {
    LIST_FOREACH(Session, session, &b->group->subscribers, subscriber_node)
        for (char **uri = session->subscriptions; *uri; uri++)
            if (holder_of(b->group, *uri, NULL) == session && !is_pending(b, *uri))
                backend_request(b, "resources/subscribe", "uri", *uri);
}

void subscriptions_withdraw(Backend *b, const Session *session) {
    for (char **uri = session->subscriptions; b->handshake != HANDSHAKE_AWAITED && *uri; uri++)
        if (!holder_of(b->group, *uri, NULL))
            backend_request(b, "resources/unsubscribe", "uri", *uri);
    backend_touch(b);
}

/* An update may name a part of the resource that was subscribed to. */
static bool covers(const char *subscribed, const char *uri) {
    size_t n = strlen(subscribed);

    return n > 0 && strncmp(subscribed, uri, n) == 0 &&
           (subscribed[n - 1] == '/' || strchr("/?#", uri[n]));
}

void subscriptions_deliver(Group *g, const Message *notification) {
    Rope whole = message_edited(notification, NULL, 0);
    Uri uri;

    if (!uri_read(message_get(notification, FIELD_URI), &uri))
        return;
    LIST_FOREACH(Session, session, &g->subscribers, subscriber_node)
        for (char **subscribed = session->subscriptions; *subscribed; subscribed++)
            if (covers(*subscribed, uri.text)) {
                session_notify(session, AFFINITY_SESSION, &whole);
                break;
            }
}
