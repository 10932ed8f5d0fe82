#include "hub/members/tagging.h"

#include "lib/base/strv.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

typedef enum Mark { MARK_NONE, MARK_NAME, MARK_URI, MARK_TASK, MARK_ID } Mark;

/* A JSON key whose value is tagged, or has keys that are. For an array, it applies to each item. */
typedef struct TagLocation {
    const char *key;
    Mark mark;
    const struct TagLocation *below; /* terminated by an entry with no key */
} TagLocation;

#define VALUE(key, mark) \
    { key, mark, NULL }
#define OBJECT(key, locations) \
    { key, MARK_NONE, locations }

static const TagLocation with_uri[] = {VALUE("uri", MARK_URI), {0}};
static const TagLocation with_task[] = {VALUE("taskId", MARK_TASK), {0}};
static const TagLocation in_content[] = {VALUE("uri", MARK_URI), OBJECT("resource", with_uri), {0}};
static const TagLocation with_content[] = {OBJECT("content", in_content), {0}};
static const TagLocation in_ui[] = {VALUE("resourceUri", MARK_URI), {0}};

/* The flat keys are used by earlier releases of MCP Apps, and by OpenAI's apps. */
static const TagLocation in_meta[] = {OBJECT(META_RELATED_TASK, with_task),
                                      OBJECT("ui", in_ui),
                                      VALUE("ui/resourceUri", MARK_URI),
                                      VALUE("openai/outputTemplate", MARK_URI),
                                      {0}};

static const TagLocation in_skill[] = {VALUE("uri", MARK_URI), OBJECT("resources", with_uri), {0}};
static const TagLocation in_result[] = {
    OBJECT("skill", in_skill),      OBJECT("skills", in_skill),   OBJECT("resources", with_uri),
    OBJECT("content", in_content),  OBJECT("contents", with_uri), OBJECT("messages", with_content),
    OBJECT("task", with_task),      OBJECT("tasks", with_task),   VALUE("taskId", MARK_TASK),
    OBJECT("result", with_content), OBJECT("_meta", in_meta),     {0},
};
static const TagLocation in_error[] = {OBJECT("data", with_uri), {0}};
static const TagLocation in_reply[] = {OBJECT("result", in_result), OBJECT("error", in_error), {0}};

static const TagLocation in_notification_params[] = {
    VALUE("uri", MARK_URI),         VALUE("taskId", MARK_TASK), VALUE("requestId", MARK_ID),
    OBJECT("result", with_content), OBJECT("_meta", in_meta),   {0}};
static const TagLocation in_notification[] = {OBJECT("params", in_notification_params), {0}};

static const TagLocation in_request_meta[] = {
    OBJECT(META_RELATED_TASK, with_task), VALUE("progressToken", MARK_ID), {0}};
static const TagLocation in_request_params[] = {OBJECT("_meta", in_request_meta), {0}};
static const TagLocation in_request[] = {
    VALUE("id", MARK_ID), OBJECT("params", in_request_params), {0}};

/* A server's request about a task refers to a task of the client's, whose id must not be tagged. */
static const TagLocation in_task_request[] = {VALUE("id", MARK_ID), {0}};

static const TagLocation in_named_item[] = {
    VALUE("name", MARK_NAME), OBJECT("_meta", in_meta), {0}};
static const TagLocation in_resource[] = {
    VALUE("uri", MARK_URI), VALUE("uriTemplate", MARK_URI), {0}};

typedef struct Walk {
    const Naming *naming;
    UriForm form;
    Buffer *out;
    const char *copied; /* how far the original has been written */
    bool has_marked;
} Walk;

/* Copies the original up to `end`, and then skips `skipped` bytes of it. */
static void copy_up_to(Walk *w, const char *end, size_t skipped) {
    buffer_append(w->out, (Slice){w->copied, end - w->copied});
    w->copied = end + skipped;
    w->has_marked = true;
}

static bool is_skill(const char *uri) {
    return uri && strncasecmp(uri, "skill:", strlen("skill:")) == 0;
}

static void mark_uri(Walk *w, Slice value) {
    AUTO_FREE char *uri = w->form != URI_PLAIN && !slice_starts_with(value, SLICE("\"data:"))
                              ? jtext_string_dup(value)
                              : NULL;
    size_t offset = uri_tag_offset(slice_of(uri));
    AUTO_BUFFER Buffer marked = {0};

    if (offset == 0)
        return;
    buffer_printf(&marked, "%.*s%s__%s%s", (int)offset, uri, w->naming->tag,
                  is_skill(uri)                                                   ? "/"
                  : w->form == URI_IN_SEGMENT || MATCHES_ANY(uri + offset, "~/*") ? "~/"
                                                                                  : "",
                  uri + offset);
    copy_up_to(w, value.data, value.size);
    jwrite_string(w->out, buffer_string(&marked));
    w->out->failed |= marked.failed;
}

static void mark_name(Walk *w, Slice value) {
    AUTO_FREE char *own = jtext_string_dup(value);
    HubName name;

    if (!own)
        return;
    copy_up_to(w, value.data, value.size);
    jwrite_string(w->out, naming_expose(w->naming, slice_of(own), &name).data);
}

static void mark_id(Walk *w, Mark mark, Slice value) {
    bool is_string = jtext_is_string(value);
    Slice text = is_string ? jtext_inside(value) : value;

    if (!is_string && (mark == MARK_TASK || !jtext_is_number(value)))
        return;
    copy_up_to(w, value.data, value.size);
    buffer_printf(w->out, "\"%s__%s%.*s\"", w->naming->tag,
                  mark == MARK_TASK ? ""
                  : is_string       ? "s"
                                    : "n",
                  SLICE_ARGS(text));
}

static const TagLocation *find_location(const TagLocation *locations, Slice key) {
    while (locations->key && !jtext_string_is(key, slice_of(locations->key)))
        locations++;
    return locations;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables bound it. */
static void walk_object(Walk *w, const TagLocation *locations, Slice object) {
    Slice rest = jtext_is_object(object) ? jtext_inside(object) : SLICE_NONE;

    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        const TagLocation *location = find_location(locations, key);

        if (location->mark == MARK_URI)
            mark_uri(w, value);
        else if (location->mark == MARK_NAME)
            mark_name(w, value);
        else if (location->mark != MARK_NONE)
            mark_id(w, location->mark, value);
        if (!location->below)
            continue;

        walk_object(w, location->below, value);
        for (Slice items = jtext_items(value), item; (item = jtext_take_token(&items)).data;)
            walk_object(w, location->below, item);
    }
}

void tagging_write_item(Buffer *out, const Naming *n, ListKind kind, Slice item) {
    Walk w = {n, *n->prefix ? URI_TAGGED : URI_PLAIN, out, .copied = item.data};

    walk_object(&w, kind == LIST_TOOLS || kind == LIST_PROMPTS ? in_named_item : in_resource, item);
    copy_up_to(&w, item.data + item.size, 0);
}

static bool has_text(Slice whole, Slice text) {
    return memmem(whole.data, whole.size, text.data, text.size);
}

/* Fast path: most messages have none of the keys, and memmem() is far faster than a walk. */
static bool may_need_tags(const Message *m, Slice whole) {
    return m->kind == MESSAGE_REQUEST || m->method == METHOD_CANCELLED ||
           has_text(whole, SLICE("\"uri\"")) || has_text(whole, SLICE("\"taskId\"")) ||
           message_has(m, FIELD_RESULT_META);
}

bool tagging_mark_message(const Naming *n, const Message *m, UriForm form, Blob **copy,
                          Rope *marked) {
    Slice whole = message_get(m, FIELD_WHOLE);
    AUTO_BUFFER Buffer text = {0};
    Walk w = {n, *n->prefix ? form : URI_PLAIN, &text, .copied = whole.data};

    if (may_need_tags(m, whole))
        walk_object(&w,
                    m->kind == MESSAGE_RESPONSE       ? in_reply
                    : m->kind == MESSAGE_NOTIFICATION ? in_notification
                    : method_names_task(m->method)    ? in_task_request
                                                      : in_request,
                    whole);
    *marked = rope_of(whole, m->blob);
    if (!w.has_marked)
        return true;

    copy_up_to(&w, whole.data + whole.size, 0);
    if (text.failed || !(*copy = blob_new()))
        return false;
    (*copy)->buffer = text;
    text = (Buffer){0};
    *marked = rope_of(blob_slice(*copy), *copy);
    return true;
}

bool untag(TagKind kind, Slice value, Untagged *u) {
    AUTO_FREE char *text = jtext_string_dup(value);
    size_t offset = kind == TAG_URI ? uri_tag_offset(slice_of(text)) : 0;
    Slice rest = slice_skip(slice_of(text), offset), tag = tag_take(&rest);

    if (!text || !tag.data || (kind == TAG_URI && offset == 0))
        return false;
    slice_copy_to(u->tag, tag);

    if (kind == TAG_ID && slice_eat(&rest, SLICE("n"))) {
        buffer_append(&u->value, rest);
        return jtext_is_number(rest) && jsonrpc_is_valid_id(rest) && !u->value.failed;
    }
    if (kind == TAG_ID && !slice_eat(&rest, SLICE("s")))
        return false;
    u->is_segment = kind == TAG_URI && slice_eat(&rest, is_skill(text) ? SLICE("/") : SLICE("~/"));
    memmove(text + offset, rest.data, rest.size + 1);
    jwrite_string(&u->value, text);
    return !u->value.failed;
}

void untagged_clear(Untagged *u) {
    buffer_clear(&u->value);
}
