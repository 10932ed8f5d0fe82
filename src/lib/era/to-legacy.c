#include "lib/era/to-legacy.h"

#include <stdio.h>

#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"
#include "lib/mcp/trace.h"

static bool is_key_of(const Message *m, Field field, Slice key) {
    return message_has(m, field) && key.data == m->blob->buffer.data + m->found->at[field].key;
}

void to_legacy_request(Splice *s, Slice token, Slice traceparent) {
    const Message *m = s->message;
    Slice meta = message_get(m, FIELD_META);

    splice_add(s, message_remove(m, FIELD_INPUT_RESPONSES));
    if (!jtext_is_object(meta))
        return;

    JsonWriter w = {splice_replace(s, meta)};
    jwrite(&w, J_BEGIN_OBJECT(NULL), J_RAW(META_TRACEPARENT, traceparent));
    for (Slice rest = jtext_inside(meta), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        if (traceparent.data && jtext_key_match(key, SLICE(META_TRACEPARENT)) == JSON_KEY_SAME)
            continue;
        if (is_key_of(m, FIELD_META_VERSION, key) || is_key_of(m, FIELD_META_CAPABILITIES, key) ||
            is_key_of(m, FIELD_META_CLIENT_INFO, key) || is_key_of(m, FIELD_META_LOG_LEVEL, key))
            continue;
        jwrite(&w,
               J_MEMBER(key, token.data && is_key_of(m, FIELD_META_PROGRESS_TOKEN, key) ? token
                                                                                        : value));
    }
    jwrite(&w, J_END_OBJECT);
}

static void complete_result(Splice *s, const LegacyCall *call) {
    const Message *m = s->message;
    Slice meta = message_get(m, FIELD_RESULT_META);
    bool cacheable = method_lists(call->method) || call->method == METHOD_READ ||
                     call->method == METHOD_SKILLS_LIST || call->method == METHOD_SKILL_GET;
    bool identifies =
        jtext_is_object(call->server_info) && !message_has(m, FIELD_RESULT_SERVER_INFO);

    /* A legacy server's result may depend on who asks, and has no TTL. */
    jwrite_to(splice_prepend(s, message_get(m, FIELD_RESULT)),
              J_IF(!message_has(m, FIELD_RESULT_TYPE), J_STRING("resultType", "complete")),
              J_IF(cacheable && !message_has(m, FIELD_RESULT_TTL), J_INT("ttlMs", 0)),
              J_IF(cacheable && !message_has(m, FIELD_RESULT_CACHE_SCOPE),
                   J_STRING("cacheScope", "private")),
              J_IF(identifies && !meta.data,
                   J_OBJECT("_meta", J_RAW(META_SERVER_INFO, call->server_info))));
    if (identifies && meta.data && jtext_is_object(meta))
        jwrite_to(splice_prepend(s, meta), J_RAW(META_SERVER_INFO, call->server_info));
}

/* Returns the buffer for the member that replaces "result" or "error". */
static Buffer *replace_outcome(Splice *s) {
    const Message *m = s->message;
    const JsonMatch *at = &m->found->at[message_has(m, FIELD_RESULT) ? FIELD_RESULT : FIELD_ERROR];

    return splice_replace(s, (Slice){m->blob->buffer.data + at->key, at->end - at->key});
}

static int fail_for_lack(Splice *s, const char *lacking) {
    jwrite_to(replace_outcome(s),
              J_OBJECT("error", J_INT("code", JSONRPC_MISSING_CAPABILITY),
                       J_STRING("message",
                                "The server needs a capability that the client has not declared"),
                       J_OBJECT("data", J_RAW("requiredCapabilities", slice_of(lacking)))));
    return JSONRPC_MISSING_CAPABILITY;
}

/* The legacy error means "visit these URLs, and then call again", which is what a retry does. */
static int ask_for_urls(Splice *s, const Message *request, Slice elicitations) {
    const char *lacking = to_legacy_missing_capabilities(
        METHOD_ELICITATION, JSON_LITERAL({"mode":"url"}),
                                         message_get(request, FIELD_META_CAPABILITIES));
    unsigned n = 0;

    if (lacking)
        return fail_for_lack(s, lacking);

    JsonWriter w = {replace_outcome(s)};
    jwrite(&w, J_BEGIN_OBJECT("result"), J_STRING("resultType", "input_required"),
           J_BEGIN_OBJECT("inputRequests"));
    for (Slice rest = jtext_inside(elicitations), params;
         (params = jtext_take_token(&rest)).data;) {
        char key[24];

        snprintf(key, sizeof key, "%u", ++n);
        jwrite(&w,
               J_OBJECT(key, J_STRING("method", "elicitation/create"), J_RAW("params", params)));
    }
    jwrite(&w, J_END_OBJECT, J_END_OBJECT);
    return 0;
}

static int map_error(Splice *s, const LegacyCall *call) {
    const Message *m = s->message;
    Slice error = message_get(m, FIELD_ERROR), data = jtext_find(error, "data");
    Slice urls = jtext_find(data, "elicitations");
    int code = jsonrpc_error_code(m), mapped = code;

    /* A client that has been asked already may have declined, and must not be asked for ever. */
    if (code == JSONRPC_URL_REQUIRED && call->request && jtext_is_array(urls) &&
        !jtext_is_empty(urls) && !message_has(call->request, FIELD_INPUT_RESPONSES))
        return ask_for_urls(s, call->request, urls);

    if (code == JSONRPC_NO_SUCH_RESOURCE)
        mapped = JSONRPC_INVALID_PARAMS;
    else if (code <= JSONRPC_HEADER_MISMATCH && code >= JSONRPC_LAST_RESERVED)
        mapped = JSONRPC_INTERNAL_ERROR;
    if (mapped != code)
        buffer_printf(splice_replace(s, message_get(m, FIELD_ERROR_CODE)), "%d", mapped);

    if (mapped == JSONRPC_INVALID_PARAMS && call->method == METHOD_READ && !data.data &&
        call->request && message_has(call->request, FIELD_URI))
        jwrite_to(splice_prepend(s, error),
                  J_OBJECT("data", J_RAW("uri", message_get(call->request, FIELD_URI))));
    return mapped;
}

int to_legacy_reply(Splice *s, const LegacyCall *call) {
    const Message *m = s->message;
    Slice result = message_get(m, FIELD_RESULT);

    if (call->lacking && (!result.data || slice_is(message_get(m, FIELD_RESULT_IS_ERROR), "true")))
        return fail_for_lack(s, call->lacking);
    if (!result.data)
        return map_error(s, call);
    if (jtext_is_object(result))
        complete_result(s, call);
    return 0;
}

void to_legacy_write_init_result(Buffer *out, Slice init_result, Slice version) {
    Slice agreed = jtext_find(init_result, "protocolVersion");
    /* A client disconnects if the revision is later than its own, and revisions only add. */
    bool is_earlier = jtext_is_string(version) && revision_is_known(jtext_inside(version)) &&
                      version.size == agreed.size &&
                      memcmp(version.data, agreed.data, version.size) < 0;
    Rope rope = rope_splice(init_result, NULL, &(RopeEdit){agreed, version}, is_earlier);

    rope_write(out, &rope);
}

void to_legacy_write_discovery(Buffer *out, Slice init_result) {
    Slice info = jtext_find(init_result, "serverInfo");

    /* The tasks of 2025-11-25 are not those of the extension that has replaced them. */
    jwrite_to(
        out,
        J_OBJECT(NULL, J_STRING("resultType", "complete"),
                 J_ARRAY("supportedVersions", J_STRING(NULL, REVISION_STATELESS)), J_NO_CACHING,
                 J_WITHOUT("capabilities", jtext_find(init_result, "capabilities"), "tasks"),
                 J_RAW("instructions", jtext_find(init_result, "instructions")),
                 J_IF(jtext_is_object(info), J_OBJECT("_meta", J_RAW(META_SERVER_INFO, info)))));
}

const char *to_legacy_missing_capabilities(Method method, Slice params, Slice capabilities) {
    Slice sampling = jtext_find(capabilities, "sampling");
    Slice elicitation = jtext_find(capabilities, "elicitation");

    if (method == METHOD_ROOTS_LIST)
        return jtext_find(capabilities, "roots").data ? NULL : JSON_LITERAL({"roots":{}}).data;
    if (method == METHOD_SAMPLING && jtext_find(params, "tools").data)
        return jtext_find(sampling, "tools").data ? NULL
                                                  : JSON_LITERAL({"sampling":{"tools":{}}}).data;
    if (method == METHOD_SAMPLING)
        return sampling.data ? NULL : JSON_LITERAL({"sampling":{}}).data;
    if (jtext_string_is(jtext_find(params, "mode"), SLICE("url")))
        return jtext_find(elicitation, "url").data ? NULL
                                                   : JSON_LITERAL({"elicitation":{"url":{}}}).data;
    /* With no mode named, it is the form. */
    return jtext_find(elicitation, "form").data ||
                   (elicitation.data && !jtext_find(elicitation, "url").data)
               ? NULL
               : JSON_LITERAL({"elicitation":{"form":{}}}).data;
}

void to_legacy_write_input_request(Buffer *out, uint64_t id, const Message *request) {
    char key[24];

    snprintf(key, sizeof key, "%ju", (uintmax_t)id);
    jwrite_to(out, J_OBJECT(key, J_RAW("method", message_get(request, FIELD_METHOD)),
                            J_RAW("params", message_get(request, FIELD_PARAMS))));
}
