/* The JSON-RPC messages that the relay writes itself, and the numbers that it uses as ids. */
#pragma once

#include "lib/json/json-writer.h"
#include "lib/mcp/message.h"
#include "lib/mcp/revision.h"

enum {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_INVALID_REQUEST = -32600,
    JSONRPC_METHOD_NOT_FOUND = -32601,
    JSONRPC_INVALID_PARAMS = -32602,
    JSONRPC_INTERNAL_ERROR = -32603,
    /* The official SDKs use these two for their own ConnectionClosed and RequestTimeout. */
    JSONRPC_SERVER_ERROR = -32000,
    JSONRPC_TIMEOUT = -32001,
    /* Up to 2025-11-25. */
    JSONRPC_NO_SUCH_RESOURCE = -32002,
    JSONRPC_URL_REQUIRED = -32042,
    /* From 2026-07-28 on, which reserves this whole range. */
    JSONRPC_HEADER_MISMATCH = -32020,
    JSONRPC_MISSING_CAPABILITY = -32021,
    JSONRPC_UNSUPPORTED_VERSION = -32022,
    JSONRPC_LAST_RESERVED = -32099,
};

/* Tokens for jwrite(). `id` is JSON text. */
#define J_MESSAGE(...) J_OBJECT(NULL, J_STRING("jsonrpc", "2.0"), __VA_ARGS__)
#define J_RESULT(id, ...) J_MESSAGE(J_RAW("id", id), J_OBJECT("result", __VA_ARGS__))
#define J_NOTIFICATION(method, ...) \
    J_MESSAGE(J_STRING("method", method), J_OBJECT("params", __VA_ARGS__))

/* The "content" of a tool's result that consists of one text block. */
#define J_TEXT_CONTENT(text) \
    J_ARRAY("content", J_OBJECT(NULL, J_STRING("type", "text"), J_STRING("text", text)))

/* The relay's name and version, as "clientInfo" or "serverInfo". */
#define J_RELAY_INFO(key) \
    J_OBJECT(key, J_STRING("name", PACKAGE_NAME), J_STRING("version", PACKAGE_VERSION))

/* The params of an "initialize" in the relay's own name, with no capabilities. */
#define J_RELAY_HANDSHAKE(key, revision) \
    J_OBJECT(key, J_STRING("protocolVersion", revision), J_OBJECT("capabilities"), \
             J_RELAY_INFO("clientInfo"))

/* The _meta of a stateless request in the relay's own name. `capabilities` is JSON text. */
#define J_RELAY_META(capabilities) \
    J_OBJECT("_meta", J_STRING(META_VERSION, REVISION_STATELESS), \
             J_RAW(META_CAPABILITIES, capabilities), J_RELAY_INFO(META_CLIENT_INFO))

/* Members of a stateless result that forbid caching. */
#define J_NO_CACHING J_INT("ttlMs", 0), J_STRING("cacheScope", "private")

/* `id` is JSON text; an absent one is written as null. */
void jsonrpc_write_error(Buffer *out, Slice id, int code, const char *message);
void jsonrpc_write_error_with_data(Buffer *out, Slice id, int code, const char *message,
                                   Slice data);
void jsonrpc_write_result(Buffer *out, Slice id, const char *result_json);

/* Returns the error code, or 0 if the message is not an error with a code. */
int jsonrpc_error_code(const Message *m);

/* A handshake in the relay's own name, with no capabilities. */
void jsonrpc_write_initialize(Buffer *out, uint64_t id, const char *revision);

void jsonrpc_write_cancellation(Buffer *out, uint64_t id, const char *reason);

/* For text that the scanner has not validated. */
bool jsonrpc_is_valid_id(Slice id);

#define JSONRPC_INITIALIZED JSON_LITERAL({"jsonrpc":"2.0","method":"notifications/initialized"})

/* A ping whose reply is of no interest. */
#define JSONRPC_PING JSON_LITERAL({"jsonrpc":"2.0","id":0,"method":"ping"})

/* A notifications/message from the relay itself, for the client's log. */
void jsonrpc_write_warning(Buffer *out, const char *text);

/* Parses an id that we issued, even if the peer turned 17 into "17" or 17.0. 0 if not ours. */
uint64_t jsonrpc_parse_own_id(Slice id);

/* Returns `reply`, or if writing it ran out of memory, an error that needs no allocation. */
Rope jsonrpc_reply_or_no_memory(const Buffer *reply, Slice id);
