/* One JSON-RPC message: its kind, and the offsets of the fields that the relay acts on. */
#pragma once

#include "lib/base/rope.h"
#include "lib/json/json-scanner.h"

/* Ids and progress tokens are kept for as long as their call, so their size is bounded. */
#define MESSAGE_ID_MAX 4096

typedef enum Field {
    FIELD_WHOLE,
    FIELD_JSONRPC,
    FIELD_ID,
    FIELD_METHOD,
    FIELD_PARAMS,
    FIELD_RESULT,
    FIELD_ERROR,
    /* In params. */
    FIELD_NAME,
    FIELD_URI,
    FIELD_TASK,
    FIELD_REQUEST_ID,
    FIELD_PROGRESS_TOKEN,
    FIELD_META,
    FIELD_META_PROGRESS_TOKEN,
    FIELD_META_CAPABILITIES,
    FIELD_META_CAPABILITIES_ROOTS,
    FIELD_CAPABILITIES,
    FIELD_CAPABILITIES_ROOTS,
    FIELD_INPUT_RESPONSES,
    FIELD_INPUT_RESPONSE,
    FIELD_INPUT_RESPONSE_ROOTS,
    FIELD_META_VERSION,
    FIELD_META_CLIENT_INFO,
    FIELD_META_LOG_LEVEL,
    FIELD_REQUEST_STATE,
    FIELD_META_SUBSCRIPTION,
    FIELD_NOTIFICATIONS,
    FIELD_ARGUMENTS,
    FIELD_LEVEL,
    /* In result. */
    FIELD_RESULT_ROOTS,
    FIELD_RESULT_VERSION,
    FIELD_RESULT_IS_ERROR,
    FIELD_RESULT_TYPE,
    FIELD_RESULT_TTL,
    FIELD_RESULT_CACHE_SCOPE,
    FIELD_RESULT_STATE,
    FIELD_RESULT_INPUT_REQUESTS,
    FIELD_RESULT_META,
    FIELD_RESULT_SERVER_INFO,
    FIELD_RESULT_SUBSCRIPTION,
    /* In error. */
    FIELD_ERROR_CODE,
    FIELD_COUNT,
} Field;

extern const JsonField message_fields[FIELD_COUNT];

typedef enum MessageKind {
    MESSAGE_INVALID,
    MESSAGE_REQUEST,
    MESSAGE_NOTIFICATION,
    MESSAGE_RESPONSE,
} MessageKind;

typedef enum Method {
    METHOD_OTHER,
    METHOD_INITIALIZE,
    METHOD_INITIALIZED,
    METHOD_DISCOVER,
    METHOD_PING,
    METHOD_TOOL_CALL,
    METHOD_PROMPT_GET,
    METHOD_READ,
    METHOD_COMPLETE,
    METHOD_TOOLS_LIST,
    METHOD_LIST, /* of prompts, resources or templates */
    METHOD_LISTEN,
    METHOD_ACKNOWLEDGED,
    METHOD_SAMPLING,
    METHOD_ELICITATION,
    METHOD_SET_LEVEL,
    METHOD_SUBSCRIBE,
    METHOD_UNSUBSCRIBE,
    METHOD_CANCELLED,
    METHOD_PROGRESS,
    METHOD_LOG,
    METHOD_LIST_CHANGED,
    METHOD_RESOURCE_UPDATED,
    METHOD_ROOTS_LIST,
    METHOD_ROOTS_CHANGED,
    METHOD_TASK, /* get, update or cancel */
    METHOD_TASK_RESULT,
    METHOD_TASKS_LIST,
    METHOD_TASK_STATUS,
    METHOD_ELICITATION_COMPLETE,
    METHOD_SKILLS_LIST,
    METHOD_SKILL_GET,
    METHOD_DIRECTORY_READ,
} Method;

/* `name` is a JSON value. */
Method method_parse(Slice name);

static inline bool method_lists(Method method) {
    return method == METHOD_TOOLS_LIST || method == METHOD_LIST;
}

/* True for methods that only ask for the server's capabilities or lists, and change nothing. */
static inline bool method_only_asks(Method method) {
    return method == METHOD_INITIALIZE || method == METHOD_DISCOVER || method_lists(method);
}

static inline bool method_names_skill(Method method) {
    return method == METHOD_SKILL_GET || method == METHOD_DIRECTORY_READ;
}

static inline bool method_names_task(Method method) {
    return method == METHOD_TASK || method == METHOD_TASK_RESULT;
}

/* True for methods that a server may answer with "input_required". */
static inline bool method_takes_input(Method method) {
    return method == METHOD_TOOL_CALL || method == METHOD_PROMPT_GET || method == METHOD_READ;
}

typedef struct Message {
    Blob *blob;
    const JsonMatches *found;
    MessageKind kind;
    Method method;
    const char *fault; /* why it is invalid */
} Message;

/* The message borrows both arguments. */
Message message_classify(Blob *blob, const JsonMatches *found);

/* Returns why a server could parse this valid message differently than we do, or NULL. */
const char *message_ambiguity(const Message *m);

static inline bool message_has(const Message *m, Field field) {
    return m->found->seen & JSON_BIT(field);
}

/* The field's value as it was written, or an absent slice. */
Slice message_get(const Message *m, Field field);

/* Like message_get(), but absent unless the value is a string or number within MESSAGE_ID_MAX. */
Slice message_get_id(const Message *m, Field field);

/* A method or tool name, truncated to fit a log line. */
typedef struct MessageName {
    char text[128];
} MessageName;

Slice message_name(const Message *m, Field field, MessageName *storage);

bool message_asks_for_input(const Message *reply);

RopeEdit message_replace(const Message *m, Field field, Slice value);

/* Removes the field's key and value, and a comma if one goes with them. */
RopeEdit message_remove(const Message *m, Field field);

Rope message_edited(const Message *m, const RopeEdit *edits, size_t n_edits);
