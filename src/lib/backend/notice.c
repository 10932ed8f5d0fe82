#include "lib/backend/notice.h"

#include "lib/backend/backend-private.h"
#include "lib/base/digest.h"
#include "lib/json/json-digest.h"
#include "lib/mcp/kept-message.h"

typedef struct Notice {
    FanOutItem item;
    KeptMessage *kept;
    NoticeDeliver deliver;
    char uri[]; /* empty if it is for all */
} Notice;

static void gather(Group *g, const char *uri, List *recipients) {
    if (*uri) {
        group_gather_subscribers(g, uri, recipients);
        return;
    }
    LIST_FOREACH(Client, client, &g->clients, group_node)
        list_append(recipients, &client->notice_node);
}

static void on_gather(FanOut *f, FanOutItem *item, List *recipients) {
    gather(CONTAINER_OF(f, Group, notices), CONTAINER_OF(item, Notice, item)->uri, recipients);
}

static void on_deliver(FanOutItem *item, List *recipient) {
    const Notice *notice = CONTAINER_OF(item, Notice, item);

    notice->deliver(CONTAINER_OF(recipient, Client, notice_node), &notice->kept->message);
}

static void on_release(FanOutItem *item) {
    Notice *notice = CONTAINER_OF(item, Notice, item);

    kept_message_free(&notice->kept);
    free(notice);
}

static void on_full(FanOut *f, bool is_full) {
    const Backend *b = CONTAINER_OF(f, Group, notices)->backend;

    if (b && b->ops->pause)
        b->ops->pause(b->owner, is_full);
}

const FanOutOps notice_ops = {on_gather, on_deliver, on_release, on_full};

/* A change notification only prompts a refetch, so repeats share a key and are merged. */
static uint64_t key_of(const Message *m, const char *uri) {
    if (m->method != METHOD_LIST_CHANGED && m->method != METHOD_RESOURCE_UPDATED)
        return 0;

    Digest digest =
        *uri ? digest_of(slice_of(uri)) : jtext_digest(message_get(m, FIELD_METHOD), NULL);
    return digest_key(&digest);
}

static void send_now(Group *g, const Message *m, const char *uri, NoticeDeliver deliver) {
    List recipients;

    list_init(&recipients);
    gather(g, uri, &recipients);
    for (Client *client; (client = LIST_FIRST(&recipients, Client, notice_node));) {
        list_remove(&client->notice_node);
        deliver(client, m);
    }
}

void notice_send(Group *g, const Message *m, const char *uri, NoticeDeliver deliver) {
    if (uri && !*uri)
        return;
    uri = uri ?: "";
    if (g->n_clients <= FAN_OUT_FEW && fan_out_is_idle(&g->notices)) {
        send_now(g, m, uri, deliver);
        return;
    }

    AUTO_FREE Notice *notice = malloc(sizeof *notice + strlen(uri) + 1);
    if (!notice || !(notice->kept = kept_message_new(m)))
        return;
    notice->deliver = deliver;
    memcpy(notice->uri, uri, strlen(uri) + 1);
    fan_out_add(&g->notices, &TAKE_PTR(notice)->item, key_of(m, uri),
                sizeof(KeptMessage) + message_get(m, FIELD_WHOLE).size);
}
