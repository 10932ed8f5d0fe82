/*
 * Filters a server's list for a caller: drops denied and withheld items, repairs or drops defective
 * ones, and renames tools.
 */
#include "lib/auth/switches.h"
#include "lib/auth/token-limits.h"
#include "lib/config/policy-check.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/list-item.h"
#include "lib/mcp/read-result.h"
#include "pool/service/pinning.h"
#include "pool/stages/result-size.h"
#include "pool/stages/stage-list.h"
#include "pool/stages/switches.h"
#include "pool/stages/token-limits.h"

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

static void write_renamed(JsonWriter *w, Slice tool, const Rename *rename) {
    jwrite(w, J_BEGIN_OBJECT(NULL), J_STRING("name", rename->name),
           J_STRING("description", rename->description));
    for (Slice rest = jtext_inside(tool), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (!(rename->name && jtext_string_is(key, SLICE("name"))) &&
            !(rename->description && jtext_string_is(key, SLICE("description"))))
            jwrite(w, J_MEMBER(key, value));
    }
    jwrite(w, J_END_OBJECT);
}

/* Returns true if `rename` has given this tool's name to another, so that it cannot be called. */
static bool has_lost_its_name(Server *server, Slice name, const Rename *rename) {
    const Rename *other =
        rename && rename->name ? NULL : renames_find_new(&server->config.renames, name);

    if (other)
        server_warn(server,
                    "its own tool \"%s\" is left out, since \"%s\" has got that name (rename)",
                    other->name, other->tool);
    return other;
}

/* May point `item` into `storage`. Returns false if the item cannot be repaired. */
static bool repair(Server *server, ListKind kind, Slice *item, Buffer *storage) {
    ItemDefect defect = list_item_repair(NULL, kind, *item);
    Slice name = slice_head(jtext_find(*item, list_names[kind].item_key), 128);

    if (!defect.key)
        return true;
    if (!server->has_logged_defects[kind])
        server_warn(server, "%s: %.*s is %s, since its \"%s\" is not as MCP has it",
                    list_names[kind].method, SLICE_ARGS(name.data ? name : SLICE("an item")),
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

/* Clients accept neither a missing list nor a nextCursor that is not a string, such as null. */
static void repair_result(Splice *reply, ListKind kind, Slice result) {

    if (!jtext_find(result, list_names[kind].key).data)
        jwrite_to(splice_prepend(reply, result), J_ARRAY(list_names[kind].key));
    for (Slice rest = jtext_inside(result), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        /* Renames the member, since clients ignore keys that they do not know. */
        if (jtext_string_is(key, SLICE("nextCursor")) && !jtext_is_string(value))
            jwrite_string(splice_replace(reply, key), "noCursor");
    }
}

static void write_items(Buffer *out, const StagedResult *r, const ItemRules *rules, Slice items,
                        bool is_last_page) {
    Server *server = service_server(r->service);
    Slice limits = token_limits_of(r->caller->claims),
          off = switches_find(r->caller->claims, server->config.name);
    bool cuts = r->list == LIST_TOOLS && server->config.max_result_size > 0,
         adds_tool = cuts && is_last_page && !switches_close_server(off);
    AUTO_BUFFER Buffer repaired = {0}, loose = {0};
    JsonWriter w = {out};

    jwrite(&w, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_items(items), item; (item = jtext_take_token(&rest)).data;) {
        Slice name = r->list == LIST_TOOLS ? jtext_find(item, "name") : SLICE_NONE;
        const Rename *rename = renames_find(&server->config.renames, name);

        if ((r->list == LIST_TOOLS && server->config.pin &&
             !pinning_admits_tool(r->service, r->worker, item)) ||
            !item_rules_allow_item(rules, r->list, item) ||
            (r->list == LIST_TOOLS &&
             (!limits_allow_listed_tool(server, limits, item) || switches_hide_tool(off, name))) ||
            has_lost_its_name(server, name, rename) || !repair(server, r->list, &item, &repaired))
            continue;
        adds_tool &= !jtext_string_is(name, SLICE(READ_RESULT_TOOL)) || (rename && rename->name);
        if (cuts && output_schema_resists_cuts(item)) {
            buffer_reset(&loose);
            jwrite_to(&loose, J_WITHOUT(NULL, item, "outputSchema"));
            item = loose.failed ? item : buffer_slice(&loose);
        }
        if (rename)
            write_renamed(&w, item, rename);
        else
            jwrite(&w, J_RAW(NULL, item));
    }
    if (adds_tool)
        read_result_write_tool(&w);
    jwrite(&w, J_END_ARRAY);
    server->has_logged_defects[r->list] |= has_defect(r->list, items);
}

void result_lists(const StagedResult *r, Splice *reply) {
    Slice result = message_get(reply->message, FIELD_RESULT);
    bool ambiguous = false;

    if (r->list == LIST_KINDS || !jtext_is_object(result))
        return;

    Server *server = service_server(r->service);
    repair_result(reply, r->list, result);
    if (r->list == LIST_TOOLS)
        check_policy_once(server, result);

    ItemRules rules = access_rules_for(&server->config.access, r->caller, r->list);
    bool has_policy =
        item_rules_restrict(&rules) ||
        (r->list == LIST_TOOLS && (server->config.pin || server->config.renames.count > 0 ||
                                   server->config.max_result_size > 0 ||
                                   switches_find(r->caller->claims, server->config.name).data ||
                                   token_limits_close_tools(token_limits_of(r->caller->claims))));
    Slice items = jtext_find_only(result, slice_of(list_names[r->list].key), &ambiguous);

    if (items.data && (has_policy || has_defect(r->list, items)))
        write_items(splice_replace(reply, items), r, &rules, items,
                    !jtext_is_string(jtext_find(result, "nextCursor")));
    /* If the key is duplicated, the client might read the list that we have not filtered. */
    reply->text.failed |= ambiguous && has_policy;
}
