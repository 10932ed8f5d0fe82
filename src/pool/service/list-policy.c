/* What a caller gets of a server's list: no closed or withheld item, and the tools as renamed. */
#include "config/policy-check.h"
#include "pool/service/service-private.h"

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

static void write_items(Buffer *out, Service *service, Worker *w, const ItemRules *rules,
                        ListKind kind, Slice items) {
    const ServerConfig *config = &service->server.config;
    bool is_first = true;

    buffer_append_char(out, '[');
    for (Slice rest = json_items(items), item; (item = json_take_token(&rest)).data;) {
        Slice name = kind == LIST_TOOLS ? json_find(item, "name") : SLICE_NONE;
        const Rename *rename = renames_find(&config->renames, name);

        if ((kind == LIST_TOOLS && config->pin && !pinning_admits_tool(service, w, item)) ||
            !item_rules_allow_item(rules, kind, item) ||
            has_lost_its_name(&service->server, name, rename))
            continue;
        buffer_append(out, is_first ? SLICE("") : SLICE(","));
        if (rename)
            write_renamed(out, item, rename);
        else
            buffer_append(out, item);
        is_first = false;
    }
    buffer_append_char(out, ']');
}

void list_policy_apply(Service *service, Worker *w, const Caller *caller, ListKind kind,
                       Splice *reply) {
    const ServerConfig *config = &service->server.config;
    Slice result = message_get(reply->message, FIELD_RESULT);
    bool ambiguous = false;

    access_keep_private(&config->access, reply);
    if (kind == LIST_KINDS)
        return;
    if (kind == LIST_TOOLS)
        check_policy_once(&service->server, result);

    ItemRules rules = access_rules_for(&config->access, caller, kind);
    if (!item_rules_restrict(&rules) &&
        (kind != LIST_TOOLS || (!config->pin && config->renames.count == 0)))
        return;

    Slice items = json_find_only(result, slice_of(list_words[kind].key), &ambiguous);
    if (items.data)
        write_items(splice_replace(reply, items), service, w, &rules, kind, items);
    /* The client might read the list that we have not. */
    reply->text.failed |= ambiguous;
}
