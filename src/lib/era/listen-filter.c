#include "lib/era/listen-filter.h"

#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

static const struct {
    const char *capability, *key, *method;
} lists[] = {
    {"tools", "toolsListChanged", "notifications/tools/list_changed"},
    {"prompts", "promptsListChanged", "notifications/prompts/list_changed"},
    {"resources", "resourcesListChanged", "notifications/resources/list_changed"},
};

unsigned listen_lists_asked_for(Slice filter) {
    unsigned set = 0;

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        set |= slice_is(jtext_find(filter, lists[i].key), "true") << i;
    return set;
}

unsigned listen_lists_offered(Slice capabilities) {
    unsigned set = 0;

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        set |= slice_is(jtext_find(jtext_find(capabilities, lists[i].capability), "listChanged"),
                        "true")
               << i;
    return set;
}

unsigned listen_list_changed_by(const Message *notification) {
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        if (jtext_string_is(message_get(notification, FIELD_METHOD), slice_of(lists[i].method)))
            return 1U << i;
    return 0;
}

bool listen_offers_resources(Slice capabilities) {
    return slice_is(jtext_find(jtext_find(capabilities, "resources"), "subscribe"), "true");
}

void listen_write_filter(Buffer *members, unsigned set, char *const *uris) {
    AUTO_BUFFER Buffer items = {0};

    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        jwrite_append(members, J_IF(set & 1U << i, J_BOOL(lists[i].key, true)));
    for (; uris && *uris; uris++)
        jwrite_append(&items, J_STRING(NULL, *uris));
    if (items.size > 0 || items.failed)
        jwrite_append(members, J_ARRAY("resourceSubscriptions", J_BUFFER(NULL, &items)));
}

void listen_write_acknowledgement_of(Buffer *out, Slice id, const Buffer *members) {
    jwrite_to(out, J_NOTIFICATION("notifications/subscriptions/acknowledged",
                                  J_OBJECT("_meta", J_RAW(META_SUBSCRIPTION, id)),
                                  J_OBJECT("notifications", J_BUFFER(NULL, members))));
}

void listen_write_acknowledgement(Buffer *out, Slice id, unsigned set, char *const *uris) {
    AUTO_BUFFER Buffer members = {0};

    listen_write_filter(&members, set, uris);
    listen_write_acknowledgement_of(out, id, &members);
}
