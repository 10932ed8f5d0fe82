/* The JSON-RPC messages that the relay writes itself, and the numbers that it uses as ids. */
#pragma once

#include "lib/mcp/message.h"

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
    /* From 2026-07-28 on, which keeps this whole range for itself. */
    JSONRPC_HEADER_MISMATCH = -32020,
    JSONRPC_MISSING_CAPABILITY = -32021,
    JSONRPC_UNSUPPORTED_VERSION = -32022,
    JSONRPC_LAST_RESERVED = -32099,
};

/* `id` is JSON text; an absent one is written as null. */
void jsonrpc_write_error(Buffer *out, Slice id, int code, const char *message);
void jsonrpc_write_error_with_data(Buffer *out, Slice id, int code, const char *message,
                                   Slice data);
void jsonrpc_write_result(Buffer *out, Slice id, const char *result_json);

/* 0 unless the message is an error with a code. */
int jsonrpc_error_code(const Message *m);

/* A handshake in the relay's own name, with no capabilities. */
void jsonrpc_write_initialize(Buffer *out, uint64_t id, const char *revision);

/* `reason` needs no escaping. */
void jsonrpc_write_cancellation(Buffer *out, uint64_t id, const char *reason);

/* For text that no scanner has seen. */
bool jsonrpc_is_valid_id(Slice id);

#define JSONRPC_INITIALIZED "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}"

/* A line of the relay's own for the client's log. The text needs no escaping. */
#define JSONRPC_WARNING(text) \
    "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"level\":\"warning\"," \
    "\"logger\":\"" PACKAGE_NAME "\",\"data\":\"" text "\"}}"

/* For a tool call after a loss. It is a result, since that is what clients show to the model. */
#define STATE_LOST_RESULT \
    "{\"content\":[{\"type\":\"text\",\"text\":\"This call was not run. The server's process has " \
    "been replaced since the last call, so the " \
    "server's state was lost: whatever it held in memory, such as an open transaction, a login " \
    "or a browser page, is gone. Set up again what is needed, and repeat the " \
    "call.\"}],\"isError\":true}"

/* Reads back an id of ours, also from a peer that has turned 17 into "17" or 17.0. 0 if foreign. */
uint64_t jsonrpc_parse_own_id(Slice id);

/* The reply that was written, or if memory was lacking for that, an error that needs none. */
Rope jsonrpc_reply_or_no_memory(const Buffer *reply, Slice id);
