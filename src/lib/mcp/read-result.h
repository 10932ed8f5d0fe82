/* The relay's own tool `read_result`, which gives the rest of a result that was cut. */
#pragma once

#include "lib/json/json-text.h"
#include "lib/mcp/message.h"

#define READ_RESULT_TOOL "read_result"
#define META_MORE "mcp-relay/more"

/* Its "id" is this, a RandomId, a colon, and the server's name, by which a hub routes it. */
#define RESULT_ID_PREFIX "mcp-relay:"
#define RESULT_ID_SIZE 16

typedef struct ResultId {
    char storage[256];
    Slice random, server;
} ResultId;

/* Returns false for any other call, also for that of a server's own tool of that name. */
static inline bool read_result_is_called(const Message *m, ResultId *id) {
    if (m->method != METHOD_TOOL_CALL ||
        !jtext_string_is(message_get(m, FIELD_NAME), SLICE(READ_RESULT_TOOL)))
        return false;

    Slice text = jtext_string_content(jtext_find(message_get(m, FIELD_ARGUMENTS), "id"),
                                      id->storage, sizeof id->storage);
    bool is_ours = slice_eat(&text, SLICE(RESULT_ID_PREFIX));
    id->random = slice_take(&text, RESULT_ID_SIZE);
    id->server = slice_skip(text, 1);
    return is_ours;
}
