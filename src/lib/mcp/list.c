#include "lib/mcp/list.h"

#include <errno.h>

#include "lib/base/digest.h"
#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"

const ListWords list_words[LIST_KINDS] = {
    [LIST_TOOLS] = {"tools/list", "tools", "name", "tools"},
    [LIST_PROMPTS] = {"prompts/list", "prompts", "name", "prompts"},
    [LIST_RESOURCES] = {"resources/list", "resources", "uri", "resources"},
    [LIST_TEMPLATES] = {"resources/templates/list", "resourceTemplates", "uriTemplate",
                        "resources"},
};

ListKind list_kind_named(Slice method) {
    ListKind kind = 0;

    while (kind < LIST_KINDS && !slice_is(method, list_words[kind].method))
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
        set |= jtext_find(capabilities, list_words[kind].capability).data ? LIST_BIT(kind) : 0;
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
        set |= slice_is(word, list_words[kind].capability) ? LIST_BIT(kind) : 0;
    return set;
}

void list_write_change(Buffer *out, ListKind kind, Slice subscription) {
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/%s/list_changed\"",
                  list_words[kind].capability);
    if (subscription.data)
        buffer_printf(out, ",\"params\":{\"_meta\":{\"" META_SUBSCRIPTION "\":%.*s}}",
                      SLICE_ARGS(subscription));
    buffer_append_char(out, '}');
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
    bool is_first = p->others.size == 0;

    *cursor = SLICE_NONE;
    if (is_first)
        buffer_append_char(&p->others, '{');
    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (jtext_key_match(key, slice_of(list_words[kind].key)) != JSON_KEY_OTHER) {
            items = items.data ? items : value;
        } else if (jtext_string_is(key, SLICE("nextCursor"))) {
            next = value;
        } else if (is_first) {
            json_write_separator(&p->others);
            buffer_printf(&p->others, "%.*s:%.*s", SLICE_ARGS(key), SLICE_ARGS(value));
        }
    }
    if (!jtext_is_array(items))
        return -EBADMSG;
    if (p->items.size + items.size > LIST_SIZE_MAX)
        return -E2BIG;

    if (p->items.size > 0 && !jtext_is_empty(items))
        buffer_append_char(&p->items, ',');
    buffer_append(&p->items, slice_trim(jtext_inside(items)));
    if (jtext_is_string(next) && note_cursor(p, next) < 0)
        return -E2BIG;
    if (p->others.failed || p->items.failed || p->cursors.failed)
        return -ENOMEM;
    *cursor = jtext_is_string(next) ? next : SLICE_NONE;
    return 0;
}

void list_pages_write(Buffer *out, const ListPages *p, ListKind kind) {
    buffer_append(out, buffer_slice(&p->others));
    json_write_member(out, list_words[kind].key, SLICE("["));
    buffer_append(out, buffer_slice(&p->items));
    buffer_append(out, SLICE("]}"));
}

void list_pages_clear(ListPages *p) {
    buffer_clear(&p->others);
    buffer_clear(&p->items);
    buffer_clear(&p->cursors);
}
