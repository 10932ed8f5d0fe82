/* What a caller gets of a server's list: no closed, withheld or misshapen item, and the tools as
 * renamed. */
#include "config/policy-check.h"
#include "pool/service/service-private.h"
#include "protocol/mcp/list-item.h"

/* A page may be only a part of the list, so only near misses are logged. */
static void check_policy_once(Server *server, Slice result) {
    Slice tools = server->has_checked_tools ? SLICE_NONE : json_find(result, "tools");
    AUTO_BUFFER Buffer lines = {0};
    char storage[256];

    if (!json_is_array(tools))
        return;

    AUTO_JSON json_object *names = json_object_new_array();
    for (Slice rest = json_inside(tools), tool; (tool = json_take_token(&rest)).data;) {
        Slice name = json_string_content(json_find(tool, "name"), storage, sizeof storage);

        json_append(names, json_object_new_string_len(name.data ?: "", (int)name.size));
    }
    policy_check_tools(&lines, &server->config.access, names, false);
    for (Slice rest = buffer_slice(&lines), line; slice_split(&rest, '\n', &line);)
        server_warn(server, "%.*s", SLICE_ARGS(line));
    server->has_checked_tools = !json_find(result, "nextCursor").data;
}

static void write_string_member(Buffer *out, const char *key, const char *text) {
    json_write_member(out, key, SLICE(""));
    json_write_string(out, text);
}

static void write_renamed(Buffer *out, Slice tool, const Rename *rename) {
    buffer_append_char(out, '{');
    if (rename->name)
        write_string_member(out, "name", rename->name);
    if (rename->description)
        write_string_member(out, "description", rename->description);

    for (Slice rest = json_inside(tool), key; (key = json_take_token(&rest)).data;) {
        Slice value = json_take_token(&rest);

        if ((rename->name && json_string_is(key, SLICE("name"))) ||
            (rename->description && json_string_is(key, SLICE("description"))))
            continue;
        json_write_separator(out);
        buffer_printf(out, "%.*s:%.*s", SLICE_ARGS(key), SLICE_ARGS(value));
    }
    buffer_append_char(out, '}');
}

/* A tool whose name has been given to another could no longer be called. */
static bool has_lost_its_name(Server *server, Slice name, const Rename *rename) {
    const Rename *other =
        rename && rename->name ? NULL : renames_find_new(&server->config.renames, name);

    if (other)
        server_warn(server,
                    "its own tool \"%s\" is left out, since \"%s\" has got that name (rename)",
                    other->name, other->tool);
    return other;
}

/* It may point `item` into `storage`. False if it cannot be mended. */
static bool mend(Server *server, ListKind kind, Slice *item, Buffer *storage) {
    ItemSlip slip = list_item_mend(NULL, kind, *item);
    Slice name = slice_head(json_find(*item, list_words[kind].item_key), 128);

    if (!slip.key)
        return true;
    if (!server->has_logged_slips[kind])
        server_warn(server, "%s: %.*s is %s, since its \"%s\" is not as MCP has it",
                    list_words[kind].method, SLICE_ARGS(name.data ? name : SLICE("an item")),
                    slip.is_fatal ? "left out" : "mended", slip.key);
    buffer_reset(storage);
    list_item_mend(storage, kind, *item);
    *item = buffer_slice(storage);
    return !slip.is_fatal && !storage->failed;
}

static bool has_slip(ListKind kind, Slice items) {
    for (Slice rest = json_items(items), item; (item = json_take_token(&rest)).data;)
        if (list_item_mend(NULL, kind, item).key)
            return true;
    return !json_is_array(items);
}

/* Clients take null for neither. */
static void mend_result(Splice *reply, ListKind kind, Slice result) {

    if (!json_find(result, list_words[kind].key).data)
        buffer_printf(splice_prepend(reply, result), "\"%s\":[]", list_words[kind].key);
    for (Slice rest = json_inside(result), key; (key = json_take_token(&rest)).data;) {
        Slice value = json_take_token(&rest);

        /* Under another name it is one of the members that clients pass over. */
        if (json_string_is(key, SLICE("nextCursor")) && !json_is_string(value))
            buffer_printf(splice_replace(reply, key), "\"noCursor\"");
    }
}

static void write_items(Buffer *out, Service *service, Worker *w, const ItemRules *rules,
                        ListKind kind, Slice items) {
    const ServerConfig *config = &service->server.config;
    AUTO_BUFFER Buffer mended = {0};
    bool is_first = true;

    buffer_append_char(out, '[');
    for (Slice rest = json_items(items), item; (item = json_take_token(&rest)).data;) {
        Slice name = kind == LIST_TOOLS ? json_find(item, "name") : SLICE_NONE;
        const Rename *rename = renames_find(&config->renames, name);

        if ((kind == LIST_TOOLS && config->pin && !pinning_admits_tool(service, w, item)) ||
            !item_rules_allow_item(rules, kind, item) ||
            has_lost_its_name(&service->server, name, rename) ||
            !mend(&service->server, kind, &item, &mended))
            continue;
        buffer_append(out, is_first ? SLICE("") : SLICE(","));
        if (rename)
            write_renamed(out, item, rename);
        else
            buffer_append(out, item);
        is_first = false;
    }
    buffer_append_char(out, ']');
    service->server.has_logged_slips[kind] |= has_slip(kind, items);
}

void list_policy_apply(Service *service, Worker *w, const Caller *caller, ListKind kind,
                       Splice *reply) {
    const ServerConfig *config = &service->server.config;
    Slice result = message_get(reply->message, FIELD_RESULT);
    bool ambiguous = false;

    access_keep_private(&config->access, reply);
    if (kind == LIST_KINDS || !json_is_object(result))
        return;
    mend_result(reply, kind, result);
    if (kind == LIST_TOOLS)
        check_policy_once(&service->server, result);

    ItemRules rules = access_rules_for(&config->access, caller, kind);
    bool has_policy = item_rules_restrict(&rules) ||
                      (kind == LIST_TOOLS && (config->pin || config->renames.count > 0));
    Slice items = json_find_only(result, slice_of(list_words[kind].key), &ambiguous);

    if (items.data && (has_policy || has_slip(kind, items)))
        write_items(splice_replace(reply, items), service, w, &rules, kind, items);
    /* The client might read the list that we have not. */
    reply->text.failed |= ambiguous && has_policy;
}
