/* The three tools that a hub with `search` offers instead of its members' tools. */
#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"

#define LIMIT_DEFAULT 5
#define LIMIT_MAX 50

#define J_SCHEMA(key, required, ...) \
    J_OBJECT(key, J_STRING("type", "object"), J_ARRAY("required", J_STRING(NULL, required)), \
             J_OBJECT("properties", __VA_ARGS__))
#define J_PROPERTY(key, type, ...) J_OBJECT(key, J_STRING("type", type), __VA_ARGS__)
#define J_READ_ONLY J_OBJECT("annotations", J_BOOL("readOnlyHint", true))

static void write_calling_tool(JsonWriter *w, const char *name, const char *description,
                               bool is_read_only) {
    jwrite(w,
           J_OBJECT(
               NULL, J_STRING("name", name), J_STRING("description", description),
               J_IF(is_read_only, J_READ_ONLY),
               J_SCHEMA("inputSchema", "name",
                        J_PROPERTY("name", "string",
                                   J_STRING("description", "The name that search_tools has given")),
                        J_PROPERTY("arguments", "object", J_BOOL("additionalProperties", true),
                                   J_STRING("description", "As that tool's inputSchema says")))));
}

void search_tools_write_list(JsonWriter *w) {
    jwrite(
        w, J_BEGIN_OBJECT(NULL), J_STRING("name", "search_tools"),
        J_STRING("description",
                 "Finds the tools for a task, and gives their definitions, the best first. Run one "
                 "with call_read_only_tool if it has readOnlyHint, and otherwise with call_tool."),
        J_READ_ONLY);
    jwrite(w, J_SCHEMA("inputSchema", "query",
                       J_PROPERTY("query", "string",
                                  J_STRING("description", "A few words on what is to be done")),
                       J_PROPERTY("limit", "integer", J_INT("minimum", 1),
                                  J_INT("maximum", LIMIT_MAX), J_INT("default", LIMIT_DEFAULT))));
    jwrite(w,
           J_SCHEMA("outputSchema", "tools",
                    J_PROPERTY("tools", "array", J_OBJECT("items", J_STRING("type", "object")))),
           J_END_OBJECT);
    write_calling_tool(w, "call_tool", "Runs any tool that search_tools has found.", false);
    write_calling_tool(w, "call_read_only_tool",
                       "Runs a tool that search_tools has found, if that has readOnlyHint.", true);
}

static bool calls_tool(const Message *request, const char *name) {
    return request->method == METHOD_TOOL_CALL &&
           jtext_string_is(message_get(request, FIELD_NAME), slice_of(name));
}

bool search_tools_is_search(const Message *request) {
    return calls_tool(request, "search_tools");
}

void search_tools_fail(HubCall *call, const char *text) {
    AUTO_BUFFER Buffer out = {0};
    JsonWriter w = hub_call_begin_result(call, &out);

    jwrite(&w, J_TEXT_CONTENT(text), J_BOOL("isError", true));
    hub_call_end_result(call, &w);
}

static void search_advance(HubCall *call) {
    Slice arguments = message_get(hub_call_request(call), FIELD_ARGUMENTS),
          given = jtext_find(arguments, "limit");
    AUTO_FREE char *query = jtext_string_dup(jtext_find(arguments, "query"));
    uint64_t limit = LIMIT_DEFAULT;
    AUTO_BUFFER Buffer found = {0}, out = {0};

    /* Models also send 5.0 and "5". */
    if (given.data && !slice_is(given, "null"))
        limit = jsonrpc_parse_own_id(given);
    if (!query || limit == 0) {
        search_tools_fail(call, query ? "\"limit\" must be a whole number from 1 on."
                                      : "search_tools needs \"query\", a string.");
        return;
    }
    if (!hub_call_await(call, LIST_BIT(LIST_TOOLS), FETCH_IF_OUTDATED))
        return;

    JsonWriter w = {&found};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_BEGIN_ARRAY("tools"));
    int r = merge_search(&w, hub_call_view(call), slice_of(query), MIN(limit, LIMIT_MAX));
    jwrite(&w, J_END_ARRAY, J_END_OBJECT);
    if (r < 0 || found.failed) {
        hub_call_fail(call, "The search has failed; the relay's log says why");
        return;
    }
    w = hub_call_begin_result(call, &out);
    jwrite(&w, J_TEXT_CONTENT(found.data), J_BUFFER("structuredContent", &found));
    hub_call_end_result(call, &w);
}

const HubCallOps search_ops = {sizeof(HubCall), .advance = search_advance};

Indirection search_tools_unwrap(HubCall *call) {
    Message m = *hub_call_request(call);
    bool is_read_only = calls_tool(&m, "call_read_only_tool"),
         ambiguous = m.found->ambiguous & JSON_BIT(FIELD_ARGUMENTS);
    AUTO_BUFFER Buffer text = {0};

    if (!is_read_only && !calls_tool(&m, "call_tool"))
        return CALLED_DIRECTLY;

    Slice outer = message_get(&m, FIELD_ARGUMENTS),
          name = jtext_find_only(outer, SLICE("name"), &ambiguous);
    Slice arguments = jtext_find_only(outer, SLICE("arguments"), &ambiguous);
    if (!arguments.data || slice_is(arguments, "null"))
        arguments = SLICE("{}");
    if (ambiguous || !jtext_is_string(name) || !jtext_is_object(arguments))
        return CALLED_WRONGLY;

    Rope inner = message_edited(
        &m, (RopeEdit[]){message_replace(&m, FIELD_NAME, name), {outer, arguments}}, 2);
    rope_write(&text, &inner);

    CLEANUP(envelope_free) Envelope *envelope = message_rewrite(&m, &text);
    KeptMessage *kept = envelope ? kept_message_new(&m) : NULL;
    if (!kept)
        return CALLED_WRONGLY;
    kept_message_free(&call->kept);
    call->kept = kept;
    return is_read_only ? CALLED_IF_READ_ONLY : CALLED_THROUGH_TOOL;
}
