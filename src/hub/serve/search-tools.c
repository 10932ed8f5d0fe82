/* The three tools that a hub with `search` offers in the place of its members' own. */
#include "hub/serve/serve-private.h"
#include "hub/views/merge.h"
#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"

#define LIMIT_DEFAULT 5
#define LIMIT_MAX 50

#define CALL_SCHEMA \
    "\"inputSchema\":{\"type\":\"object\",\"required\":[\"name\"],\"properties\":{" \
    "\"name\":{\"type\":\"string\",\"description\":\"The name that search_tools has given\"}," \
    "\"arguments\":{\"type\":\"object\",\"additionalProperties\":true,\"description\":\"As that " \
    "tool's inputSchema says\"}}}"

void search_tools_write_list(Buffer *out) {
    buffer_append(
        out,
        SLICE(
            "{\"name\":\"search_tools\",\"description\":\"Finds the tools for a task, and gives "
            "their definitions, the best first. "
            "Run one with call_read_only_tool if it has readOnlyHint, and otherwise with "
            "call_tool.\","
            "\"annotations\":{\"readOnlyHint\":true},\"inputSchema\":{\"type\":\"object\","
            "\"required\":[\"query\"],\"properties\":{"
            "\"query\":{\"type\":\"string\",\"description\":\"A few words on what is to be done\"},"
            "\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":50,\"default\":5}}},"
            "\"outputSchema\":{\"type\":\"object\",\"required\":[\"tools\"],\"properties\":{"
            "\"tools\":{\"type\":\"array\",\"items\":{\"type\":\"object\"}}}}},"
            "{\"name\":\"call_tool\",\"description\":\"Runs any tool that search_tools has "
            "found.\"," CALL_SCHEMA "},"
            "{\"name\":\"call_read_only_tool\",\"description\":\"Runs a tool that search_tools has "
            "found, if that has readOnlyHint.\","
            "\"annotations\":{\"readOnlyHint\":true}," CALL_SCHEMA "}"));
}

static bool calls_tool(const Message *request, const char *name) {
    return request->method == METHOD_TOOL_CALL &&
           jtext_string_is(message_get(request, FIELD_NAME), slice_of(name));
}

bool search_tools_is_search(const Message *request) {
    return calls_tool(request, "search_tools");
}

static void write_text_content(Buffer *out, const char *text) {
    json_write_member(out, "content", SLICE("[{\"type\":\"text\",\"text\":"));
    json_write_string(out, text);
    buffer_append(out, SLICE("}]"));
}

void search_tools_fail(HubCall *call, const char *text) {
    AUTO_BUFFER Buffer out = {0};

    hub_call_begin_result(call, &out);
    write_text_content(&out, text);
    json_write_member(&out, "isError", SLICE("true"));
    hub_call_end_result(call, &out);
}

static void search_advance(HubCall *call) {
    Slice arguments = message_get(hub_call_request(call), FIELD_ARGUMENTS),
          given = jtext_find(arguments, "limit");
    AUTO_FREE char *query = jtext_string_dup(jtext_find(arguments, "query"));
    uint64_t limit = LIMIT_DEFAULT;
    AUTO_BUFFER Buffer found = {0}, out = {0};

    /* Models write 5.0 and "5" too. */
    if (given.data && !slice_is(given, "null"))
        limit = jsonrpc_parse_own_id(given);
    if (!query || limit == 0) {
        search_tools_fail(call, query ? "\"limit\" must be a whole number from 1 on."
                                      : "search_tools needs \"query\", a string.");
        return;
    }
    if (!hub_call_await(call, LIST_BIT(LIST_TOOLS), FETCH_IF_OUTDATED))
        return;

    buffer_append(&found, SLICE("{\"tools\":["));

    int r = merge_search(&found, hub_call_view(call), slice_of(query), MIN(limit, LIMIT_MAX));
    buffer_append(&found, SLICE("]}"));
    if (r < 0 || found.failed) {
        hub_call_fail(call, "The search has failed; the relay's log says why");
        return;
    }
    hub_call_begin_result(call, &out);
    write_text_content(&out, buffer_string(&found));
    json_write_member(&out, "structuredContent", buffer_slice(&found));
    hub_call_end_result(call, &out);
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
