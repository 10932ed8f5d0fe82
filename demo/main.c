/*
 * mcp-relay-demo: a small, fast stdio MCP server for trying out and benchmarking the relay. It
 * speaks both protocol eras.
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/line-reader.h"
#include "lib/mcp/revision.h"
#include "tools.h"

#define LINE_SIZE_MAX (1024 * MIB)
#define J_INFO(key) \
    J_OBJECT(key, J_STRING("name", "mcp-relay-demo"), J_STRING("version", PACKAGE_VERSION))
#define J_CAPABILITIES J_OBJECT("capabilities", J_OBJECT("tools"))
#define J_CACHEABLE \
    J_STRING("resultType", "complete"), J_INT("ttlMs", 3600000), J_STRING("cacheScope", "public")

static void answer_request(Buffer *out, const Message *m) {
    Slice id = message_get(m, FIELD_ID);
    bool stateless = message_has(m, FIELD_META_VERSION);

    if (m->method == METHOD_TOOL_CALL) {
        tools_call(out, m);
        return;
    }
    if (m->method == METHOD_TOOLS_LIST)
        jwrite_to(out, J_RESULT(id, J_IF(stateless, J_CACHEABLE), J_RAW("tools", tools_list())));
    else if (m->method == METHOD_DISCOVER && stateless)
        jwrite_to(out, J_RESULT(id, J_CACHEABLE,
                                J_ARRAY("supportedVersions", J_STRING(NULL, REVISION_STATELESS)),
                                J_CAPABILITIES, J_OBJECT("_meta", J_INFO(META_SERVER_INFO))));
    else if (m->method == METHOD_INITIALIZE)
        jwrite_to(out, J_RESULT(id,
                                J_RAW("protocolVersion",
                                      revision_or_latest(jtext_find(message_get(m, FIELD_PARAMS),
                                                                    "protocolVersion"))),
                                J_CAPABILITIES, J_INFO("serverInfo")));
    else if (m->method == METHOD_PING)
        jsonrpc_write_result(out, id, "{}");
    else
        jsonrpc_write_error(out, id, JSONRPC_METHOD_NOT_FOUND, "Method not found");
    buffer_append_char(out, '\n');
}

static void take_line(Buffer *out, LineKind kind, const LineReader *line) {
    if (kind != LINE_JSON && (kind == LINE_TOO_LARGE || line_reader_text(line).size > 0)) {
        jsonrpc_write_error(out, SLICE_NONE, JSONRPC_PARSE_ERROR, "Invalid JSON");
        buffer_append_char(out, '\n');
    }

    for (size_t i = 0; kind == LINE_JSON && i < envelope_count(&line->envelope); i++) {
        Message m = envelope_message(&line->envelope, i);

        if (m.kind == MESSAGE_REQUEST) {
            answer_request(out, &m);
        } else if (m.kind == MESSAGE_INVALID) {
            jsonrpc_write_error(out, message_get_id(&m, FIELD_ID), JSONRPC_INVALID_REQUEST,
                                m.fault);
            buffer_append_char(out, '\n');
        } else if (m.method == METHOD_CANCELLED)
            tools_cancel(message_get(&m, FIELD_REQUEST_ID));
    }
}

/* Returns false at the end of the input. */
static bool read_some(Buffer *out, LineReader *line) {
    static char bytes[64 * KIB];
    int timeout = tools_next_timeout();

    if (timeout >= 0 && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, timeout) <= 0)
        return true;

    ssize_t size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, bytes, sizeof bytes));
    for (Slice input = {bytes, MAX(size, 0)}; input.size > 0;) {
        LineKind kind = line_reader_feed(line, &input, LINE_SIZE_MAX);

        if (kind != LINE_INCOMPLETE) {
            take_line(out, kind, line);
            line_reader_clear(line);
        }
    }
    return size > 0;
}

static bool write_all(Buffer *out) {
    for (Slice rest = buffer_slice(out); rest.size > 0;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(STDOUT_FILENO, rest.data, rest.size));

        if (size < 0)
            return false;
        rest = slice_skip(rest, size);
    }

    bool complete = !out->failed;
    buffer_reset(out);
    return complete;
}

int main(void) {
    AUTO_BUFFER Buffer out = {0};
    CLEANUP(line_reader_clear) LineReader line;

    line_reader_init(&line);
    while (read_some(&out, &line)) {
        tools_advance(&out);
        if (!write_all(&out)) {
            perror("mcp-relay-demo: cannot write");
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
