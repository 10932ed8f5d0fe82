#include "lib/mcp/message.h"

#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/mcp/revision.h"

#define KEY(text) \
    { text, sizeof(text) - 1 }

const JsonField message_fields[FIELD_COUNT] = {
    [FIELD_JSONRPC] = {FIELD_WHOLE, KEY("jsonrpc")},
    [FIELD_ID] = {FIELD_WHOLE, KEY("id")},
    [FIELD_METHOD] = {FIELD_WHOLE, KEY("method")},
    [FIELD_PARAMS] = {FIELD_WHOLE, KEY("params")},
    [FIELD_RESULT] = {FIELD_WHOLE, KEY("result")},
    [FIELD_ERROR] = {FIELD_WHOLE, KEY("error")},
    [FIELD_NAME] = {FIELD_PARAMS, KEY("name")},
    [FIELD_URI] = {FIELD_PARAMS, KEY("uri")},
    [FIELD_TASK] = {FIELD_PARAMS, KEY("task")},
    [FIELD_REQUEST_ID] = {FIELD_PARAMS, KEY("requestId")},
    [FIELD_PROGRESS_TOKEN] = {FIELD_PARAMS, KEY("progressToken")},
    [FIELD_META] = {FIELD_PARAMS, KEY("_meta")},
    [FIELD_META_PROGRESS_TOKEN] = {FIELD_META, KEY("progressToken")},
    [FIELD_META_CAPABILITIES] = {FIELD_META, KEY(META_CAPABILITIES)},
    [FIELD_META_CAPABILITIES_ROOTS] = {FIELD_META_CAPABILITIES, KEY("roots")},
    [FIELD_CAPABILITIES] = {FIELD_PARAMS, KEY("capabilities")},
    [FIELD_CAPABILITIES_ROOTS] = {FIELD_CAPABILITIES, KEY("roots")},
    [FIELD_INPUT_RESPONSES] = {FIELD_PARAMS, KEY("inputResponses")},
    [FIELD_INPUT_RESPONSE] = {FIELD_INPUT_RESPONSES, {NULL, 0}},
    [FIELD_INPUT_RESPONSE_ROOTS] = {FIELD_INPUT_RESPONSE, KEY("roots")},
    [FIELD_META_VERSION] = {FIELD_META, KEY(META_VERSION)},
    [FIELD_META_CLIENT_INFO] = {FIELD_META, KEY(META_CLIENT_INFO)},
    [FIELD_META_LOG_LEVEL] = {FIELD_META, KEY(META_LOG_LEVEL)},
    [FIELD_REQUEST_STATE] = {FIELD_PARAMS, KEY("requestState")},
    [FIELD_META_SUBSCRIPTION] = {FIELD_META, KEY(META_SUBSCRIPTION)},
    [FIELD_NOTIFICATIONS] = {FIELD_PARAMS, KEY("notifications")},
    [FIELD_ARGUMENTS] = {FIELD_PARAMS, KEY("arguments")},
    [FIELD_LEVEL] = {FIELD_PARAMS, KEY("level")},
    [FIELD_RESULT_ROOTS] = {FIELD_RESULT, KEY("roots")},
    [FIELD_RESULT_VERSION] = {FIELD_RESULT, KEY("protocolVersion")},
    [FIELD_RESULT_IS_ERROR] = {FIELD_RESULT, KEY("isError")},
    [FIELD_RESULT_TYPE] = {FIELD_RESULT, KEY("resultType")},
    [FIELD_RESULT_TTL] = {FIELD_RESULT, KEY("ttlMs")},
    [FIELD_RESULT_CACHE_SCOPE] = {FIELD_RESULT, KEY("cacheScope")},
    [FIELD_RESULT_STATE] = {FIELD_RESULT, KEY("requestState")},
    [FIELD_RESULT_INPUT_REQUESTS] = {FIELD_RESULT, KEY("inputRequests")},
    [FIELD_RESULT_META] = {FIELD_RESULT, KEY("_meta")},
    [FIELD_RESULT_SERVER_INFO] = {FIELD_RESULT_META, KEY(META_SERVER_INFO)},
    [FIELD_RESULT_SUBSCRIPTION] = {FIELD_RESULT_META, KEY(META_SUBSCRIPTION)},
    [FIELD_ERROR_CODE] = {FIELD_ERROR, KEY("code")},
};

static const struct {
    Slice name;
    Method method;
} methods[] = {
    {KEY("tools/call"), METHOD_TOOL_CALL},
    {KEY("initialize"), METHOD_INITIALIZE},
    {KEY("notifications/initialized"), METHOD_INITIALIZED},
    {KEY("server/discover"), METHOD_DISCOVER},
    {KEY("ping"), METHOD_PING},
    {KEY("prompts/get"), METHOD_PROMPT_GET},
    {KEY("resources/read"), METHOD_READ},
    {KEY("completion/complete"), METHOD_COMPLETE},
    {KEY("subscriptions/listen"), METHOD_LISTEN},
    {KEY("notifications/subscriptions/acknowledged"), METHOD_ACKNOWLEDGED},
    {KEY("sampling/createMessage"), METHOD_SAMPLING},
    {KEY("elicitation/create"), METHOD_ELICITATION},
    {KEY("tools/list"), METHOD_TOOLS_LIST},
    {KEY("prompts/list"), METHOD_LIST},
    {KEY("resources/list"), METHOD_LIST},
    {KEY("resources/templates/list"), METHOD_LIST},
    {KEY("logging/setLevel"), METHOD_SET_LEVEL},
    {KEY("resources/subscribe"), METHOD_SUBSCRIBE},
    {KEY("resources/unsubscribe"), METHOD_UNSUBSCRIBE},
    {KEY("notifications/cancelled"), METHOD_CANCELLED},
    {KEY("notifications/progress"), METHOD_PROGRESS},
    {KEY("notifications/message"), METHOD_LOG},
    {KEY("notifications/tools/list_changed"), METHOD_LIST_CHANGED},
    {KEY("notifications/prompts/list_changed"), METHOD_LIST_CHANGED},
    {KEY("notifications/resources/list_changed"), METHOD_LIST_CHANGED},
    {KEY("notifications/resources/updated"), METHOD_RESOURCE_UPDATED},
    {KEY("tasks/get"), METHOD_TASK},
    {KEY("tasks/update"), METHOD_TASK},
    {KEY("tasks/cancel"), METHOD_TASK},
    {KEY("tasks/result"), METHOD_TASK_RESULT},
    {KEY("tasks/list"), METHOD_TASKS_LIST},
    {KEY("notifications/tasks/status"), METHOD_TASK_STATUS},
    {KEY("notifications/tasks"), METHOD_TASK_STATUS},
    {KEY("notifications/elicitation/complete"), METHOD_ELICITATION_COMPLETE},
    {KEY("skills/list"), METHOD_SKILLS_LIST},
    {KEY("skills/get"), METHOD_SKILL_GET},
    {KEY("resources/directory/read"), METHOD_DIRECTORY_READ},
    {KEY("roots/list"), METHOD_ROOTS_LIST},
    {KEY("notifications/roots/list_changed"), METHOD_ROOTS_CHANGED},
};

#define TOP_LEVEL (JSON_BIT(FIELD_ERROR + 1) - 1)

/* The keys in params that are routed by or rewritten. */
#define ROUTING \
    (JSON_BIT(FIELD_REQUEST_STATE + 1) - 1 - TOP_LEVEL - JSON_BIT(FIELD_TASK) - \
     JSON_BIT(FIELD_INPUT_RESPONSE) - JSON_BIT(FIELD_INPUT_RESPONSE_ROOTS))

Slice message_get(const Message *m, Field field) {
    const JsonMatch *at = &m->found->at[field];

    if (!message_has(m, field))
        return SLICE_NONE;
    return (Slice){m->blob->buffer.data + at->value, at->end - at->value};
}

Slice message_get_id(const Message *m, Field field) {
    Slice id = message_get(m, field);

    return (jtext_is_string(id) || jtext_is_number(id)) && id.size <= MESSAGE_ID_MAX ? id
                                                                                     : SLICE_NONE;
}

Slice message_name(const Message *m, Field field, MessageName *storage) {
    Slice written = message_get(m, field);
    Slice name = jtext_string_content(written, storage->text, sizeof storage->text);

    return name.data ? name : slice_head(written, sizeof storage->text);
}

bool message_asks_for_input(const Message *reply) {
    return jtext_string_is(message_get(reply, FIELD_RESULT_TYPE), SLICE("input_required"));
}

Method method_parse(Slice value) {
    char storage[48];
    Slice name = jtext_string_content(value, storage, sizeof storage);

    for (size_t i = 0; name.data && i < ELEMENTSOF(methods); i++)
        if (slice_equal(name, methods[i].name))
            return methods[i].method;
    return METHOD_OTHER;
}

static const char *response_fault(const Message *m) {
    if (!message_has(m, FIELD_RESULT) && !message_has(m, FIELD_ERROR))
        return "it has no \"method\", \"result\" or \"error\"";
    /* An error about an unparsable request has no id. */
    if (!message_get_id(m, FIELD_ID).data && !message_has(m, FIELD_ERROR))
        return "a result needs an \"id\" that is a string or a number";
    return NULL;
}

static const char *request_fault(const Message *m) {
    Slice params = message_get(m, FIELD_PARAMS);

    if (!jtext_is_string(message_get(m, FIELD_METHOD)))
        return "\"method\" must be a string";
    if (message_has(m, FIELD_RESULT) || message_has(m, FIELD_ERROR))
        return "it has \"method\" beside \"result\" or \"error\"";
    if (message_has(m, FIELD_ID) && !message_get_id(m, FIELD_ID).data)
        return "\"id\" must be a string or a number, of at most 4096 bytes";
    /* MCP has no positional parameters. Some libraries write null for none. */
    if (params.data && !jtext_is_object(params) && !slice_is(params, "null"))
        return "\"params\" must be an object";
    return NULL;
}

static const char *fault_of(const Message *m) {
    char storage[4];

    if (!jtext_is_object(message_get(m, FIELD_WHOLE)))
        return "a message must be an object";
    if (m->found->ambiguous & TOP_LEVEL)
        return "one of \"jsonrpc\", \"id\", \"method\", \"params\", \"result\" and \"error\" is "
               "given twice or in another letter case";
    if (!slice_is(jtext_string_content(message_get(m, FIELD_JSONRPC), storage, sizeof storage),
                  "2.0"))
        return "\"jsonrpc\" must be \"2.0\"";
    return message_has(m, FIELD_METHOD) ? request_fault(m) : response_fault(m);
}

Message message_classify(Blob *blob, const JsonMatches *found) {
    Message m = {.blob = blob, .found = found};

    m.method = method_parse(message_get(&m, FIELD_METHOD));
    m.fault = fault_of(&m);
    if (m.fault)
        m.kind = MESSAGE_INVALID;
    else if (!message_has(&m, FIELD_METHOD))
        m.kind = MESSAGE_RESPONSE;
    else
        m.kind = message_has(&m, FIELD_ID) ? MESSAGE_REQUEST : MESSAGE_NOTIFICATION;
    return m;
}

static bool is_under_policy(Method method) {
    return method_takes_input(method) || method_lists(method) || method == METHOD_SUBSCRIBE ||
           method == METHOD_COMPLETE;
}

/* Blocks policy bypass: a lax server could fold the name into a method that policy covers. */
static bool looks_like_method_under_policy(const Message *m) {
    char storage[256], folded[sizeof storage];
    Slice name = jtext_string_content(message_get(m, FIELD_METHOD), storage, sizeof storage);

    if (!name.data)
        return true;
    name = (Slice){folded, text_fold(name, folded)};
    for (size_t i = 0; i < ELEMENTSOF(methods); i++)
        if (is_under_policy(methods[i].method) && slice_equal_nocase(name, methods[i].name))
            return true;
    return false;
}

const char *message_ambiguity(const Message *m) {
    Slice token = message_get(m, FIELD_META_PROGRESS_TOKEN);
    Slice method = message_get(m, FIELD_METHOD), meta = message_get(m, FIELD_META);

    if (m->found->ambiguous & ROUTING)
        return "a key in \"params\" that the relay routes by, such as \"name\" or \"_meta\", is "
               "given twice or in another letter case";
    if (meta.data && !jtext_is_object(meta) && !slice_is(meta, "null"))
        return "\"_meta\" must be an object";
    if (token.data && !message_get_id(m, FIELD_META_PROGRESS_TOKEN).data &&
        !slice_is(token, "null"))
        return "\"progressToken\" must be a string or a number, of at most 4096 bytes";
    if (method.data && memmem(method.data, method.size, "\\u0000", 6))
        return "\"method\" holds a NUL character";
    if (method.data && m->method == METHOD_OTHER && looks_like_method_under_policy(m))
        return "\"method\" is in another letter case, has spaces around it, or is over 256 bytes";
    return NULL;
}

RopeEdit message_replace(const Message *m, Field field, Slice value) {
    return (RopeEdit){message_get(m, field), value};
}

RopeEdit message_remove(const Message *m, Field field) {
    if (!message_has(m, field))
        return (RopeEdit){0};

    /* The member lies in an object, so a brace stops both searches. */
    const char *start = m->blob->buffer.data + m->found->at[field].key, *before = start - 1;
    const char *end = m->blob->buffer.data + m->found->at[field].end, *after = end;

    while (char_is_space(*before))
        before--;
    while (char_is_space(*after))
        after++;
    if (*after == ',')
        end = after + 1;
    else if (*before == ',')
        start = before;
    return (RopeEdit){.old = {start, end - start}};
}

Rope message_edited(const Message *m, const RopeEdit *edits, size_t n_edits) {
    return rope_splice(message_get(m, FIELD_WHOLE), m->blob, edits, n_edits);
}
