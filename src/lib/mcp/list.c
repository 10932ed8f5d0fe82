#include "lib/mcp/list.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/digest.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

const ListNames list_names[LIST_KINDS] = {
    [LIST_TOOLS] = {"tools/list", "tools", "name", "tools"},
    [LIST_PROMPTS] = {"prompts/list", "prompts", "name", "prompts"},
    [LIST_RESOURCES] = {"resources/list", "resources", "uri", "resources"},
    [LIST_TEMPLATES] = {"resources/templates/list", "resourceTemplates", "uriTemplate",
                        "resources"},
};

ListKind list_kind_named(Slice method) {
    ListKind kind = 0;

    while (kind < LIST_KINDS && !slice_is(method, list_names[kind].method))
        kind++;
    return kind;
}

ListKind list_kind_of(const Message *request) {
    MessageName name;

    return method_lists(request->method)
               ? list_kind_named(message_name(request, FIELD_METHOD, &name))
               : LIST_KINDS;
}

unsigned lists_offered(Slice capabilities) {
    unsigned set = 0;

    LISTS_FOREACH(kind, LISTS_ALL)
        set |= jtext_find(capabilities, list_names[kind].capability).data ? LIST_BIT(kind) : 0;
    return set;
}

unsigned lists_changed_by(const Message *notification) {
    MessageName storage;
    unsigned set = 0;
    Slice word;

    if (notification->method != METHOD_LIST_CHANGED)
        return 0;

    Slice method = message_name(notification, FIELD_METHOD, &storage);
    slice_eat(&method, SLICE("notifications/"));
    slice_split(&method, '/', &word);
    LISTS_FOREACH(kind, LISTS_ALL)
        set |= slice_is(word, list_names[kind].capability) ? LIST_BIT(kind) : 0;
    return set;
}

void list_write_change(Buffer *out, ListKind kind, Slice subscription) {
    char method[64];

    snprintf(method, sizeof method, "notifications/%s/list_changed", list_names[kind].capability);
    jwrite_to(out, J_MESSAGE(J_STRING("method", method),
                             J_IF(subscription.data,
                                  J_OBJECT("params", J_OBJECT("_meta", J_RAW(META_SUBSCRIPTION,
                                                                             subscription))))));
}

static int note_cursor(ListPages *p, Slice cursor) {
    Digest digest = digest_of(cursor);
    Slice hash = slice_head(digest_slice(&digest), sizeof(uint64_t));

    if (p->cursors.size / hash.size + 1 >= LIST_PAGES_MAX ||
        (p->cursors.size > 0 && memmem(p->cursors.data, p->cursors.size, hash.data, hash.size)))
        return -E2BIG;
    buffer_append(&p->cursors, hash);
    return 0;
}

int list_pages_add(ListPages *p, ListKind kind, Slice result, Slice *cursor) {
    Slice rest = jtext_is_object(result) ? jtext_inside(result) : SLICE_NONE;
    Slice items = SLICE_NONE, next = SLICE_NONE;
    bool is_first = p->n_pages++ == 0;

    *cursor = SLICE_NONE;
    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (jtext_key_match(key, slice_of(list_names[kind].key)) != JSON_KEY_OTHER) {
            items = items.data ? items : value;
        } else if (jtext_string_is(key, SLICE("nextCursor"))) {
            next = value;
        } else if (is_first) {
            jwrite_append(&p->others, J_MEMBER(key, value));
        }
    }
    if (!jtext_is_array(items))
        return -EBADMSG;
    if (p->items.size + items.size > LIST_SIZE_MAX)
        return -E2BIG;

    jwrite_append(&p->items, J_RUN(slice_trim(jtext_inside(items))));
    if (jtext_is_string(next) && note_cursor(p, next) < 0)
        return -E2BIG;
    if (p->others.failed || p->items.failed || p->cursors.failed)
        return -ENOMEM;
    *cursor = jtext_is_string(next) ? next : SLICE_NONE;
    return 0;
}

void list_pages_write(Buffer *out, const ListPages *p, ListKind kind) {
    jwrite_to(out, J_OBJECT(NULL, J_BUFFER(NULL, &p->others),
                            J_ARRAY(list_names[kind].key, J_BUFFER(NULL, &p->items))));
}

void list_pages_clear(ListPages *p) {
    buffer_clear(&p->others);
    buffer_clear(&p->items);
    buffer_clear(&p->cursors);
    p->n_pages = 0;
}
