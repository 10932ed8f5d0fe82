/* Keeps a server subscribed to each resource for as long as any client of its group is. */
#include "lib/backend/notice.h"
#include "lib/base/strv.h"
#include "lib/era/era-private.h"
#include "lib/json/json-text.h"

/* Bytes of JSON text, including the quotes. */
#define URI_MAX 4096

typedef struct Uri {
    char text[URI_MAX + 1];
} Uri;

/* A subscription that is rolled back unless its call succeeds. */
typedef struct Subscribing {
    CallExtension extension;
    Call *call;
    List node;
    char uri[];
} Subscribing;

/* Returns NULL unless the value is a string within URI_MAX that contains no NUL. */
static const char *uri_read(Slice value, Uri *uri) {
    Slice content = jtext_string_content(value, uri->text, sizeof uri->text - 1);

    if (!content.data || value.size > URI_MAX || memchr(content.data, '\0', content.size))
        return NULL;
    memmove(uri->text, content.data, content.size);
    uri->text[content.size] = '\0';
    return uri->text;
}

static bool has_subscribed(const Client *client, const char *uri) {
    return strv_contains(client_info(client)->subscriptions, uri);
}

static void subscribing_on_finished(CallExtension *extension, Outcome outcome) {
    Subscribing *s = CONTAINER_OF(extension, Subscribing, extension);

    if (outcome != OUTCOME_OK)
        group_unsubscribe(call_client(s->call), s->uri);
    list_remove(&s->node);
    counted_free(s);
}

static bool subscribe(Call *call, const char *uri) {
    Subscribing *s = counted_malloc(sizeof *s + strlen(uri) + 1);

    if (!s || !group_subscribe(call_client(call), uri)) {
        counted_free(s);
        return false;
    }
    *s = (Subscribing){{subscribing_on_finished}, .call = call};
    memcpy(s->uri, uri, strlen(uri) + 1);
    list_init(&s->node);
    list_append(&translator_of_call(call)->subscribing, &s->node);
    call_extend(call, &s->extension);
    return true;
}

/* Returns true if a resources/subscribe for this URI still awaits the server's reply. */
static bool is_undecided(const Translator *t, const char *uri) {
    LIST_FOREACH(Subscribing, s, &t->subscribing, node)
        if (call_state_is_with_server(call_state(s->call)) && strcmp(s->uri, uri) == 0)
            return true;
    return false;
}

SubscriptionChange subscription_apply(Call *call, Slice value) {
    Client *client = call_client(call);
    Group *g = client_group(client);
    Uri storage;
    const char *uri = uri_read(value, &storage);

    if (!uri)
        return SUBSCRIPTION_INVALID;
    if (call_info(call)->method == METHOD_UNSUBSCRIBE) {
        group_unsubscribe(client, uri);
        return group_count_subscribers(g, uri) > 0 ? SUBSCRIPTION_DONE : SUBSCRIPTION_FORWARD;
    }
    if (has_subscribed(client, uri))
        return group_is_shared(g) ? SUBSCRIPTION_DONE : SUBSCRIPTION_FORWARD;
    if (!subscribe(call, uri))
        return SUBSCRIPTION_INVALID;
    return group_count_subscribers(g, uri) > 1 && !is_undecided(translator_of_call(call), uri)
               ? SUBSCRIPTION_DONE
               : SUBSCRIPTION_FORWARD;
}

bool subscription_add(Translator *t, Client *client, Slice value) {
    Uri storage;
    const char *uri = uri_read(value, &storage);

    if (!uri || has_subscribed(client, uri))
        return uri;
    if (!group_subscribe(client, uri))
        return false;
    if (group_count_subscribers(t->group, uri) == 1)
        internal_request_send_with(t, "resources/subscribe", "uri", uri);
    return true;
}

static void restore(void *translator, const char *uri) {
    internal_request_send_with(translator, "resources/subscribe", "uri", uri);
}

void subscription_restore_all(Translator *t) {
    group_visit_subscriptions(t->group, restore, t);
}

/*
 * Sends `method` to a legacy server for each URI that only this client has. Returns true if there
 * is such a URI, in either era.
 */
static bool send_for_sole_uris(Translator *t, const Client *client, const char *method) {
    bool any = false;

    /* A server still in its handshake gets all the group's subscriptions afterwards. */
    if (!t || !handshake_is_done(t))
        return false;
    for (char **uri = client_info(client)->subscriptions; uri && *uri; uri++) {
        if (group_count_subscribers(t->group, *uri) != 1)
            continue;
        any = true;
        if (!t->is_modern)
            internal_request_send_with(t, method, "uri", *uri);
    }
    return any;
}

static void note_group_changed(Translator *t) {
    upstream_listen_note_change(t);
    backend_touch(t->backend);
}

void client_join(Group *g, Client *client) {
    Translator *t = translator_of_group(g);

    group_add(g, client);
    if (send_for_sole_uris(t, client, "resources/subscribe"))
        note_group_changed(t);
}

void client_leave(Client *client) {
    Group *g = client_group(client);
    Translator *t = group_is_shared(g) ? translator_of_group(g) : NULL;
    bool changes = send_for_sole_uris(t, client, "resources/unsubscribe");

    group_remove(client);
    if (changes)
        note_group_changed(t);
}

void subscription_deliver(Group *g, const Message *notification,
                          void (*deliver)(Client *client, const Message *notification)) {
    Uri uri;

    if (uri_read(message_get(notification, FIELD_URI), &uri))
        notice_send(g, notification, uri.text, deliver);
}
