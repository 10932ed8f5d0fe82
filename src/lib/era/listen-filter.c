#include "lib/era/listen-filter.h"

#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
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

void listen_write_filter(Buffer *out, unsigned set, char *const *uris) {
    buffer_append_char(out, '{');
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        if (set & 1U << i)
            json_write_member(out, lists[i].key, SLICE("true"));
    if (uris && *uris) {
        json_write_member(out, "resourceSubscriptions", SLICE("["));
        for (; *uris; uris++) {
            json_write_string(out, *uris);
            buffer_append_char(out, uris[1] ? ',' : ']');
        }
    }
    buffer_append_char(out, '}');
}

void listen_write_acknowledgement(Buffer *out, Slice id, unsigned set, char *const *uris) {
    buffer_printf(out,
                  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/subscriptions/"
                  "acknowledged\",\"params\":{\"_meta\":{\"" META_SUBSCRIPTION
                  "\":%.*s},\"notifications\":",
                  SLICE_ARGS(id));
    listen_write_filter(out, set, uris);
    buffer_append(out, SLICE("}}"));
}
