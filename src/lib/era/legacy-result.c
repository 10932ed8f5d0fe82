#include "lib/era/legacy-result.h"

#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"
#include "lib/mcp/repair.h"

typedef struct ResultRepair {
    JsonWriter out;
    bool from_modern, has_changed;
    Slice revision; /* the client's, with its quotes */
} ResultRepair;

static void put_array(ResultRepair *m, Slice array, void (*put_item)(ResultRepair *m, Slice item)) {
    jwrite(&m->out, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_inside(array), item; (item = jtext_take_token(&rest)).data;)
        if (jtext_is_object(item))
            put_item(m, item);
        else
            jwrite(&m->out, J_RAW(NULL, item));
    jwrite(&m->out, J_END_ARRAY);
}

static bool describes_object(Slice schema) {
    return jtext_string_is(jtext_find(schema, "type"), SLICE("object"));
}

/* JSON Schema also has true, for anything, and false, for nothing. */
static void put_properties(ResultRepair *m, Slice properties) {
    jwrite(&m->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(properties), key; (key = jtext_take_token(&rest)).data;) {
        Slice schema = jtext_take_token(&rest);

        m->has_changed |= !jtext_is_object(schema);
        if (jtext_is_object(schema))
            jwrite(&m->out, J_MEMBER(key, schema));
        else
            jwrite(&m->out, J_KEY(key),
                   J_OBJECT(NULL, J_IF(slice_is(schema, "false"), J_OBJECT("not"))));
    }
    jwrite(&m->out, J_END_OBJECT);
}

static void put_schema(ResultRepair *m, Slice schema) {
    Slice rest = jtext_is_object(schema) ? jtext_inside(schema) : SLICE_NONE;

    m->has_changed |= !describes_object(schema);
    jwrite(&m->out, J_BEGIN_OBJECT(NULL), J_STRING("type", "object"));
    for (Slice key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_properties = jtext_string_is(key, SLICE("properties"));

        if (is_properties && jtext_is_object(value)) {
            jwrite(&m->out, J_KEY(key));
            put_properties(m, value);
        } else if (is_properties ||
                   (jtext_string_is(key, SLICE("required")) && !jtext_is_array(value))) {
            m->has_changed = true;
        } else if (!jtext_string_is(key, SLICE("type")))
            jwrite(&m->out, J_MEMBER(key, value));
    }
    jwrite(&m->out, J_END_OBJECT);
}

static void put_tool(ResultRepair *m, Slice tool) {
    jwrite(&m->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(tool), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);
        bool is_output = jtext_string_is(key, SLICE("outputSchema"));

        if (jtext_string_is(key, SLICE("inputSchema")) || (is_output && describes_object(value))) {
            jwrite(&m->out, J_KEY(key));
            put_schema(m, value);
        } else if (is_output || slice_is(value, "null")) {
            m->has_changed = true;
        } else
            jwrite(&m->out, J_MEMBER(key, value));
    }
    if (m->from_modern && !jtext_find(tool, "inputSchema").data) {
        jwrite(&m->out, J_KEY(JSON_LITERAL("inputSchema")));
        put_schema(m, SLICE_NONE);
    }
    jwrite(&m->out, J_END_OBJECT);
}

static void put_as_text(ResultRepair *m, Slice json) {
    jwrite(&m->out, J_OBJECT(NULL, J_STRING("type", "text"), J_TEXT("text", json)));
    m->has_changed = true;
}

static bool is_before(Slice revision, Slice first) {
    return revision.size == first.size && memcmp(revision.data, first.data, first.size) < 0;
}

static bool lacks_links(Slice revision) {
    return is_before(revision, SLICE("\"2025-06-18\""));
}

static void put_content(ResultRepair *m, Slice block) {
    Slice type = jtext_find(block, "type");

    if (jtext_string_is(type, SLICE("resource_link")) && lacks_links(m->revision))
        put_as_text(m, block);
    else if (jtext_string_is(type, SLICE("audio")) &&
             is_before(m->revision, SLICE("\"2025-03-26\"")))
        put_as_text(m, SLICE("[Audio, which this client's revision of MCP cannot carry]"));
    else
        jwrite(&m->out, J_RAW(NULL, block));
}

/* Structured content that is no object is left out, and becomes text if there is no other. */
static void put_result(ResultRepair *m, Slice result, Method method) {
    Slice structured = jtext_find(result, "structuredContent"),
          content = jtext_find(result, "content");
    bool is_odd = method == METHOD_TOOL_CALL && structured.data && !jtext_is_object(structured);
    bool needs_text = is_odd && (!jtext_is_array(content) || jtext_is_empty(content));
    bool is_list = method == METHOD_TOOLS_LIST;

    m->has_changed |= is_odd;
    jwrite(&m->out, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(result), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if ((is_odd && value.data == structured.data) || (needs_text && value.data == content.data))
            continue;
        jwrite(&m->out, J_KEY(key));
        if (jtext_is_array(value) &&
            jtext_string_is(key, is_list ? SLICE("tools") : SLICE("content")))
            put_array(m, value, is_list ? put_tool : put_content);
        else
            jwrite(&m->out, J_RAW(NULL, value));
    }
    if (needs_text) {
        jwrite(&m->out, J_BEGIN_ARRAY("content"));
        put_as_text(m, structured);
        jwrite(&m->out, J_END_ARRAY);
    }
    jwrite(&m->out, J_END_OBJECT);
}

/* Without a copy, since a result may be large. */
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
    ResultRepair m = {{&text}, from_modern, .revision = jtext_find(handshake, "protocolVersion")};
    if (method == METHOD_TOOL_CALL && !may_need_repair(result, m.revision))
        return NULL;
    jwrite(&m.out, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"), J_INT("id", 0),
           J_KEY(JSON_LITERAL("result")));
    put_result(&m, result, method);
    jwrite(&m.out, J_END_OBJECT);
    return m.has_changed ? message_rewrite(reply, &text) : NULL;
}
