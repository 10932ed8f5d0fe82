#include "lib/era/legacy-result.h"

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/repair.h"

typedef struct ResultRepair {
    JsonWriter out;
    bool from_modern, has_changed;
    Slice revision; /* the client's, with its quotes */
} ResultRepair;

static void put_array(ResultRepair *repair, Slice array,
                      void (*put_item)(ResultRepair *repair, Slice item)) {
    jwrite(&repair->out, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_inside(array), item; (item = jtext_take_token(&rest)).data;)
        if (jtext_is_object(item))
            put_item(repair, item);
        else
            jwrite(&repair->out, J_RAW(NULL, item));
    jwrite(&repair->out, J_END_ARRAY);
}

static bool describes_object(Slice schema) {
    return jtext_string_is(jtext_find(schema, "type"), SLICE("object"));
}

/* JSON Schema also allows the schemas true (anything) and false (nothing). Make them objects. */
static void put_properties(ResultRepair *repair, Slice properties) {
    jwrite(&repair->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(properties), key; (key = jtext_take_token(&rest)).data;) {
        Slice schema = jtext_take_token(&rest);

        repair->has_changed |= !jtext_is_object(schema);
        if (jtext_is_object(schema))
            jwrite(&repair->out, J_MEMBER(key, schema));
        else
            jwrite(&repair->out, J_KEY(key),
                   J_OBJECT(NULL, J_IF(slice_is(schema, "false"), J_OBJECT("not"))));
    }
    jwrite(&repair->out, J_END_OBJECT);
}

static void put_schema(ResultRepair *repair, Slice schema) {
    Slice rest = jtext_is_object(schema) ? jtext_inside(schema) : SLICE_NONE;

    repair->has_changed |= !describes_object(schema);
    jwrite(&repair->out, J_BEGIN_OBJECT(NULL), J_STRING("type", "object"));
    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_properties = jtext_string_is(key, SLICE("properties"));

        if (is_properties && jtext_is_object(value)) {
            jwrite(&repair->out, J_KEY(key));
            put_properties(repair, value);
        } else if (is_properties ||
                   (jtext_string_is(key, SLICE("required")) && !jtext_is_array(value))) {
            repair->has_changed = true;
        } else if (!jtext_string_is(key, SLICE("type")))
            jwrite(&repair->out, J_MEMBER(key, value));
    }
    jwrite(&repair->out, J_END_OBJECT);
}

static void put_tool(ResultRepair *repair, Slice tool) {
    jwrite(&repair->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(tool), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_output = jtext_string_is(key, SLICE("outputSchema"));

        if (jtext_string_is(key, SLICE("inputSchema")) || (is_output && describes_object(value))) {
            jwrite(&repair->out, J_KEY(key));
            put_schema(repair, value);
        } else if (is_output || slice_is(value, "null")) {
            repair->has_changed = true;
        } else
            jwrite(&repair->out, J_MEMBER(key, value));
    }
    if (repair->from_modern && !jtext_find(tool, "inputSchema").data) {
        jwrite(&repair->out, J_KEY(JSON_LITERAL("inputSchema")));
        put_schema(repair, SLICE_NONE);
    }
    jwrite(&repair->out, J_END_OBJECT);
}

static void put_as_text(ResultRepair *repair, Slice json) {
    jwrite(&repair->out, J_OBJECT(NULL, J_STRING("type", "text"), J_TEXT("text", json)));
    repair->has_changed = true;
}

static bool is_before(Slice revision, Slice first) {
    return revision.size == first.size && memcmp(revision.data, first.data, first.size) < 0;
}

static bool lacks_links(Slice revision) {
    return is_before(revision, SLICE("\"2025-06-18\""));
}

static void put_content(ResultRepair *repair, Slice block) {
    Slice type = jtext_find(block, "type");

    if (jtext_string_is(type, SLICE("resource_link")) && lacks_links(repair->revision))
        put_as_text(repair, block);
    else if (jtext_string_is(type, SLICE("audio")) &&
             is_before(repair->revision, SLICE("\"2025-03-26\"")))
        put_as_text(repair, SLICE("[Audio, which this client's revision of MCP cannot carry]"));
    else
        jwrite(&repair->out, J_RAW(NULL, block));
}

/* Drops structuredContent that is not an object, or makes it text if there is no other content. */
static void put_result(ResultRepair *repair, Slice result, Method method) {
    Slice structured = jtext_find(result, "structuredContent"),
          content = jtext_find(result, "content");
    bool is_odd = method == METHOD_TOOL_CALL && structured.data && !jtext_is_object(structured);
    bool needs_text = is_odd && (!jtext_is_array(content) || jtext_is_empty(content));
    bool is_list = method == METHOD_TOOLS_LIST;

    repair->has_changed |= is_odd;
    jwrite(&repair->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(result), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if ((is_odd && value.data == structured.data) || (needs_text && value.data == content.data))
            continue;
        jwrite(&repair->out, J_KEY(key));
        if (jtext_is_array(value) &&
            jtext_string_is(key, is_list ? SLICE("tools") : SLICE("content")))
            put_array(repair, value, is_list ? put_tool : put_content);
        else
            jwrite(&repair->out, J_RAW(NULL, value));
    }
    if (needs_text) {
        jwrite(&repair->out, J_BEGIN_ARRAY("content"));
        put_as_text(repair, structured);
        jwrite(&repair->out, J_END_ARRAY);
    }
    jwrite(&repair->out, J_END_OBJECT);
}

/* A cheap test that avoids copying a result, which may be large. */
static bool may_need_repair(Slice result, Slice revision) {
    Slice structured = jtext_find(result, "structuredContent");

    return (structured.data && !jtext_is_object(structured)) ||
           (lacks_links(revision) && (memmem(result.data, result.size, "\"resource_link\"", 15) ||
                                      memmem(result.data, result.size, "\"audio\"", 7)));
}

Envelope *legacy_result_repair(Message *reply, Method method, bool from_modern, Slice handshake) {
    Slice result = message_get(reply, FIELD_RESULT);

    if (!jtext_is_object(result) ||
        (method != METHOD_TOOLS_LIST && (method != METHOD_TOOL_CALL || !from_modern)))
        return NULL;

    AUTO_BUFFER Buffer text = {0};
    ResultRepair repair = {
        {&text}, from_modern, .revision = jtext_find(handshake, "protocolVersion")};
    if (method == METHOD_TOOL_CALL && !may_need_repair(result, repair.revision))
        return NULL;
    jwrite(&repair.out, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"), J_INT("id", 0),
           J_KEY(JSON_LITERAL("result")));
    put_result(&repair, result, method);
    jwrite(&repair.out, J_END_OBJECT);
    return repair.has_changed ? message_rewrite(reply, &text) : NULL;
}
