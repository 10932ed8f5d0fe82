#include "lib/http/stateless.h"

#include <errno.h>

#include "lib/base/base64.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/log-level.h"
#include "lib/mcp/revision.h"

/* Bounded because capabilities are kept for the life of a process, and sent in its handshake. */
#define CAPABILITIES_MAX (16 * KIB)

bool stateless_applies(const RequestHead *head, const Envelope *body) {
    Message m = envelope_message(body, 0);
    Slice header = slice_trim(head->protocol_version),
          claimed = message_get(&m, FIELD_META_VERSION);

    if (head->session.size > 0 || m.method == METHOD_INITIALIZE)
        return jtext_is_string(claimed) && !revision_is_known(jtext_inside(claimed));
    return claimed.data || m.method == METHOD_DISCOVER || slice_is(header, REVISION_STATELESS);
}

static bool is_header_text(Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if ((text.data[i] < ' ' && text.data[i] != '\t') || text.data[i] > '~')
            return false;
    return true;
}

/* 42.0 and 42 are the same, and so are two numbers that are written alike. */
static bool number_matches(Slice text, Slice value) {
    char a[32] = "", b[32] = "";

    if (slice_equal(text, value))
        return true;
    if (text.size >= sizeof a || value.size >= sizeof b || !jtext_is_number(text) ||
        !jtext_is_valid(text))
        return false;
    slice_copy_to(a, text);
    slice_copy_to(b, value);

    double number = strtod(a, NULL);
    return number == strtod(b, NULL) && number < 0x1p53 && number > -0x1p53;
}

bool stateless_header_matches(Slice header, Slice value) {
    AUTO_BUFFER Buffer decoded = {0};
    Slice text = slice_trim(header), inside = text;

    if (!header.data || !is_header_text(text))
        return false;
    if (slice_eat(&inside, SLICE("=?base64?")) && inside.size >= 2 &&
        slice_is(slice_skip(inside, inside.size - 2), "?=")) {
        if (!base64_decode(slice_head(inside, inside.size - 2), BASE64_PADDED, &decoded))
            return false;
        text = buffer_slice(&decoded);
    }
    if (jtext_is_string(value))
        return jtext_string_is(value, text);
    if (jtext_is_number(value))
        return number_matches(text, value);
    return (slice_is(value, "true") || slice_is(value, "false")) && slice_equal(text, value);
}

static const char *meta_fault(const Message *m) {
    Slice capabilities = message_get(m, FIELD_META_CAPABILITIES);
    Slice level = message_get(m, FIELD_META_LOG_LEVEL),
          info = message_get(m, FIELD_META_CLIENT_INFO);

    if (!jtext_is_string(message_get(m, FIELD_META_VERSION)))
        return "Invalid params: _meta needs \"" META_VERSION "\", a string";
    if (!jtext_is_object(capabilities) || capabilities.size > CAPABILITIES_MAX)
        return "Invalid params: _meta needs \"" META_CAPABILITIES "\", an object of at most 16 KiB";
    if (info.data && !jtext_is_object(info))
        return "Invalid params: \"" META_CLIENT_INFO "\" must be an object";
    if (level.data && log_level_read(level) == LOG_LEVEL_NONE)
        return "Invalid params: \"" META_LOG_LEVEL "\" is no level of MCP's";
    return NULL;
}

static const char *params_fault(const Message *m) {
    Slice state = message_get(m, FIELD_REQUEST_STATE);

    if (state.data && !jtext_is_string(state))
        return "Invalid params: \"requestState\" must be a string";
    if (m->method == METHOD_LISTEN && !jtext_is_object(message_get(m, FIELD_NOTIFICATIONS)))
        return "Invalid params: \"notifications\" must be an object";
    return NULL;
}

/* Unlike the others, these two headers are never in base64. */
static bool is_repeated(Slice header, Slice value) {
    return header.data && jtext_string_is(value, slice_trim(header));
}

/* Returns the value that the Mcp-Name header must mirror. */
static Slice name_in(const Message *m) {
    return m->method == METHOD_TASK
               ? jtext_find(message_get(m, FIELD_PARAMS), "taskId")
               : message_get(m, m->method == METHOD_READ ? FIELD_URI : FIELD_NAME);
}

static bool needs_base64(Slice text) {
    return !is_header_text(text) || slice_trim(text).size < text.size ||
           (slice_starts_with(text, SLICE("=?base64?")) &&
            slice_is(slice_skip(text, text.size - 2), "?="));
}

int stateless_add_header(char ***headers, Slice name, Slice value) {
    AUTO_FREE char *storage = malloc(value.size + 1);
    AUTO_BUFFER Buffer line = {0};

    if (!storage)
        return -ENOMEM;
    if (!value.data || jtext_is_object(value) || jtext_is_array(value) || slice_is(value, "null"))
        return 0;

    Slice text = jtext_is_string(value) ? jtext_string_content(value, storage, value.size) : value;
    buffer_printf(&line, "%.*s: ", SLICE_ARGS(name));
    if (needs_base64(text)) {
        buffer_append(&line, SLICE("=?base64?"));
        base64_encode(&line, text, BASE64_PADDED);
        buffer_append(&line, SLICE("?="));
    } else
        buffer_append(&line, text);
    return line.failed ? -ENOMEM : strv_push(headers, buffer_slice(&line));
}

int stateless_add_headers(char ***headers, const Message *m) {
    bool has_name = method_takes_input(m->method) || m->method == METHOD_TASK;

    return strv_push(headers, SLICE("MCP-Protocol-Version: " REVISION_STATELESS))
        ?: stateless_add_header(headers, SLICE("Mcp-Method"), message_get(m, FIELD_METHOD))
        ?: stateless_add_header(headers, SLICE("Mcp-Name"), has_name ? name_in(m) : SLICE_NONE);
}

static const char *header_fault(const RequestHead *head, const Message *m) {
    Slice name = name_in(m);

    if (!is_repeated(head->mcp_method, message_get(m, FIELD_METHOD)))
        return head->mcp_method.data ? "Header mismatch: Mcp-Method is not the method in the body"
                                     : "Header mismatch: Mcp-Method is missing";
    /* Refusing a request with no name is left to the server. Task requests may omit the header. */
    if ((!method_takes_input(m->method) && (m->method != METHOD_TASK || !head->mcp_name.data)) ||
        (!jtext_is_string(name) && !head->mcp_name.data))
        return NULL;
    if (!stateless_header_matches(head->mcp_name, name))
        return head->mcp_name.data
                   ? "Header mismatch: Mcp-Name is not the name, URI or taskId in the body"
                   : "Header mismatch: Mcp-Name is missing";
    return NULL;
}

static bool is_removed(Method method) {
    return method == METHOD_INITIALIZE || method == METHOD_PING || method == METHOD_SET_LEVEL ||
           method == METHOD_SUBSCRIBE || method == METHOD_UNSUBSCRIBE;
}

/* `head` may be NULL. */
static StatelessFault check_request(const RequestHead *head, const Message *m) {
    Slice version = message_get(m, FIELD_META_VERSION);
    const char *fault;

    if (jtext_is_string(version) && !jtext_string_is(version, SLICE(REVISION_STATELESS)))
        return (StatelessFault){JSONRPC_UNSUPPORTED_VERSION,
                                "Unsupported protocol version; those up to " REVISION_LATEST
                                " begin with \"initialize\""};
    if ((fault = meta_fault(m) ?: params_fault(m)))
        return (StatelessFault){JSONRPC_INVALID_PARAMS, fault};
    if (head && (fault = header_fault(head, m)))
        return (StatelessFault){JSONRPC_HEADER_MISMATCH, fault};
    if (is_removed(m->method))
        return (StatelessFault){JSONRPC_METHOD_NOT_FOUND,
                                "Method not found: it is not part of " REVISION_STATELESS};
    return (StatelessFault){0};
}

StatelessFault stateless_check(const RequestHead *head, const Envelope *body) {
    Message m = envelope_message(body, 0);
    Slice version = message_get(&m, FIELD_META_VERSION);

    if (envelope_is_batch(body) || m.kind == MESSAGE_RESPONSE)
        return (StatelessFault){JSONRPC_INVALID_REQUEST,
                                "Invalid Request: under " REVISION_STATELESS
                                ", a POST holds one request or one notification"};
    if (m.kind == MESSAGE_NOTIFICATION)
        return (StatelessFault){0};

    /* A later revision may ask for other things in _meta, so the version comes first. */
    if (jtext_is_string(version) && !is_repeated(head->protocol_version, version))
        return (StatelessFault){
            JSONRPC_HEADER_MISMATCH,
            "Header mismatch: MCP-Protocol-Version must be the version in _meta"};
    return check_request(head, &m);
}

StatelessFault stateless_check_request(const Message *request) {
    return check_request(NULL, request);
}

void stateless_write_fault(Buffer *out, Slice id, StatelessFault fault, const Message *request) {
    AUTO_BUFFER Buffer data = {0};

    if (fault.code == JSONRPC_UNSUPPORTED_VERSION)
        jwrite_to(&data, J_OBJECT(NULL, J_ARRAY("supported", J_STRING(NULL, REVISION_STATELESS)),
                                  J_RAW("requested", message_get(request, FIELD_META_VERSION))));
    jsonrpc_write_error_with_data(out, id, fault.code, fault.message, buffer_slice(&data));
}

unsigned stateless_status_of(int code) {
    if (code == JSONRPC_METHOD_NOT_FOUND)
        return 404;
    return code == JSONRPC_HEADER_MISMATCH || code == JSONRPC_MISSING_CAPABILITY ||
                   code == JSONRPC_UNSUPPORTED_VERSION
               ? 400
               : 200;
}

void stateless_write_listen_end(Buffer *out, Slice id) {
    jwrite_to(out, J_RESULT(id, J_STRING("resultType", "complete"),
                            J_OBJECT("_meta", J_RAW(META_SUBSCRIPTION, id))));
}
