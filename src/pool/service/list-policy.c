/* What a caller gets of a server's list: no closed, withheld or misshapen item, and the tools as
 * renamed. */
#include "lib/config/policy-check.h"
#include "lib/mcp/list-item.h"
#include "pool/service/service-private.h"

/* A page may be only a part of the list, so only near misses are logged. */
static void check_policy_once(Server *server, Slice result) {
    Slice tools = server->has_checked_tools ? SLICE_NONE : jtext_find(result, "tools");
    AUTO_BUFFER Buffer lines = {0};
    char storage[256];

    if (!jtext_is_array(tools))
        return;

    AUTO_JTREE json_object *names = json_object_new_array();
    for (Slice rest = jtext_inside(tools), tool; (tool = jtext_take_token(&rest)).data;) {
        Slice name = jtext_string_content(jtext_find(tool, "name"), storage, sizeof storage);

        jtree_append(names, json_object_new_string_len(name.data ?: "", (int)name.size));
    }
    policy_check_tools(&lines, &server->config.access, names, false);
    for (Slice rest = buffer_slice(&lines), line; slice_split(&rest, '\n', &line);)
        server_warn(server, "%.*s", SLICE_ARGS(line));
    server->has_checked_tools = !jtext_find(result, "nextCursor").data;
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

    for (Slice rest = jtext_inside(tool), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if ((rename->name && jtext_string_is(key, SLICE("name"))) ||
            (rename->description && jtext_string_is(key, SLICE("description"))))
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
static bool repair(Server *server, ListKind kind, Slice *item, Buffer *storage) {
    ItemDefect defect = list_item_repair(NULL, kind, *item);
    Slice name = slice_head(jtext_find(*item, list_words[kind].item_key), 128);

    if (!defect.key)
        return true;
    if (!server->has_logged_defects[kind])
        server_warn(server, "%s: %.*s is %s, since its \"%s\" is not as MCP has it",
                    list_words[kind].method, SLICE_ARGS(name.data ? name : SLICE("an item")),
                    defect.is_fatal ? "left out" : "mended", defect.key);
    buffer_reset(storage);
    list_item_repair(storage, kind, *item);
    *item = buffer_slice(storage);
    return !defect.is_fatal && !storage->failed;
}

static bool has_defect(ListKind kind, Slice items) {
    for (Slice rest = jtext_items(items), item; (item = jtext_take_token(&rest)).data;)
        if (list_item_repair(NULL, kind, item).key)
            return true;
    return !jtext_is_array(items);
}

/* Clients take null for neither. */
static void repair_result(Splice *reply, ListKind kind, Slice result) {

    if (!jtext_find(result, list_words[kind].key).data)
        buffer_printf(splice_prepend(reply, result), "\"%s\":[]", list_words[kind].key);
    for (Slice rest = jtext_inside(result), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        /* Under another name it is one of the members that clients pass over. */
        if (jtext_string_is(key, SLICE("nextCursor")) && !jtext_is_string(value))
            buffer_printf(splice_replace(reply, key), "\"noCursor\"");
    }
}

static void write_items(Buffer *out, Service *service, Worker *w, const ItemRules *rules,
                        ListKind kind, Slice items) {
    const ServerConfig *config = &service->server.config;
    AUTO_BUFFER Buffer repaired = {0};
    bool is_first = true;

    buffer_append_char(out, '[');
    for (Slice rest = jtext_items(items), item; (item = jtext_take_token(&rest)).data;) {
        Slice name = kind == LIST_TOOLS ? jtext_find(item, "name") : SLICE_NONE;
        const Rename *rename = renames_find(&config->renames, name);

        if ((kind == LIST_TOOLS && config->pin && !pinning_admits_tool(service, w, item)) ||
            !item_rules_allow_item(rules, kind, item) ||
            has_lost_its_name(&service->server, name, rename) ||
            !repair(&service->server, kind, &item, &repaired))
            continue;
        buffer_append(out, is_first ? SLICE("") : SLICE(","));
        if (rename)
            write_renamed(out, item, rename);
        else
            buffer_append(out, item);
        is_first = false;
    }
    buffer_append_char(out, ']');
    service->server.has_logged_defects[kind] |= has_defect(kind, items);
}

void list_policy_apply(Service *service, Worker *w, const Caller *caller, ListKind kind,
                       Splice *reply) {
    const ServerConfig *config = &service->server.config;
    Slice result = message_get(reply->message, FIELD_RESULT);
    bool ambiguous = false;

    access_keep_private(&config->access, reply);
    if (kind == LIST_KINDS || !jtext_is_object(result))
        return;
    repair_result(reply, kind, result);
    if (kind == LIST_TOOLS)
        check_policy_once(&service->server, result);

    ItemRules rules = access_rules_for(&config->access, caller, kind);
    bool has_policy = item_rules_restrict(&rules) ||
                      (kind == LIST_TOOLS && (config->pin || config->renames.count > 0));
    Slice items = jtext_find_only(result, slice_of(list_words[kind].key), &ambiguous);

    if (items.data && (has_policy || has_defect(kind, items)))
        write_items(splice_replace(reply, items), service, w, &rules, kind, items);
    /* The client might read the list that we have not. */
    reply->text.failed |= ambiguous && has_policy;
}
