#include "lib/http/head.h"

#include <ctype.h>

#include "lib/http/fcgi.h"
#include "lib/http/param-headers.h"
#include "lib/http/url.h"

#define PARAM_HEADER_PREFIX "HTTP_MCP_PARAM_"

#define PARAM(name, field, header) \
    { {name, sizeof(name) - 1}, offsetof(RequestHead, field), header }

static const struct {
    Slice name;
    size_t offset;
    const char *header; /* set if it may have only one value */
} params_read[] = {
    PARAM("REQUEST_METHOD", method, NULL),
    PARAM("REQUEST_SCHEME", scheme, NULL),
    PARAM("QUERY_STRING", query, NULL),
    PARAM("CONTENT_LENGTH", content_length, NULL),
    PARAM("REMOTE_ADDR", remote_address, NULL),
    PARAM("SERVER_NAME", server_name, NULL),
    PARAM("DOCUMENT_URI", uri, NULL),
    PARAM("PATH_INFO", route, NULL),
    PARAM("HTTP_HOST", host, "Host"),
    PARAM("MCP_RELAY_AUTHORITY", authority, NULL),
    PARAM("HTTP_ORIGIN", origin, "Origin"),
    PARAM("HTTP_MCP_SESSION_ID", session, "Mcp-Session-Id"),
    PARAM("HTTP_MCP_PROTOCOL_VERSION", protocol_version, "MCP-Protocol-Version"),
    PARAM("HTTP_MCP_METHOD", mcp_method, "Mcp-Method"),
    PARAM("HTTP_MCP_NAME", mcp_name, "Mcp-Name"),
    PARAM("MCP_RELAY_ALL_HEADERS", all_headers, NULL),
    PARAM("HTTP_AUTHORIZATION", authorization, "Authorization"),
    PARAM("HTTP_X_API_KEY", api_key, "X-API-Key"),
    PARAM("MCP_RELAY_USER", nginx_user, NULL),
    PARAM("HTTP_MCP_RELAY_EDGE", edge, NULL),
    PARAM("HTTP_TRACEPARENT", traceparent, NULL),
    PARAM("HTTP_LAST_EVENT_ID", last_event_id, "Last-Event-ID"),
    PARAM("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", requested_headers, NULL),
};

void request_head_take_param(RequestHead *head, Slice name, Slice value) {
    for (size_t i = 0; i < ELEMENTSOF(params_read); i++) {
        Slice *field = (Slice *)((char *)head + params_read[i].offset);

        if (!slice_equal(name, params_read[i].name))
            continue;
        if (field->data && params_read[i].header && !slice_equal(*field, value))
            head->conflicted = params_read[i].header;
        *field = value;
        return;
    }

    if (slice_is(name, "HTTP_ACCEPT"))
        accept_add_header(&head->accept, value);
    else if (slice_is(name, "HTTP_FORWARDED") || slice_is(name, "HTTP_X_REAL_IP") ||
             slice_starts_with(name, SLICE("HTTP_X_FORWARDED_")))
        head->forwarded = true;
    else if (slice_starts_with(name, SLICE(PARAM_HEADER_PREFIX)))
        head->has_param_headers = true;
}

static Slice without_end_slashes(Slice path) {
    while (path.size > 0 && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

int request_head_parse(Slice params, RequestHead *head) {
    Slice name, value;
    int r;

    *head = (RequestHead){0};
    while ((r = fcgi_take_param(&params, &name, &value)) > 0)
        request_head_take_param(head, name, value);
    request_head_finish(head);
    return r;
}

void request_head_finish(RequestHead *head) {
    /* HTTP/3 has no Host header.  */
    if (head->host.size == 0)
        head->host = head->authority;

    head->route = without_end_slashes(head->route.data ? head->route : head->uri);
    /* An nginx location whose prefix has no trailing slash leaves a double slash here. */
    while (slice_starts_with(head->route, SLICE("//")))
        head->route = slice_skip(head->route, 1);

    Slice whole = without_end_slashes(head->uri);
    head->mount = slice_head(whole, whole.size - MIN(head->route.size, whole.size));
}

static bool is_param_for(Slice name, Slice header) {
    if (!slice_eat(&name, SLICE("HTTP_")) || name.size != header.size)
        return false;
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] != (header.data[i] == '-' ? '_' : toupper((unsigned char)header.data[i])))
            return false;
    return true;
}

Slice request_head_find_header(Slice params, Slice header, bool *has_two_values) {
    Slice found = SLICE_NONE;

    *has_two_values = false;
    for (Slice name, value; fcgi_take_param(&params, &name, &value) > 0;)
        if (is_param_for(name, header)) {
            *has_two_values |= found.data && !slice_equal(found, value);
            found = value;
        }
    return found;
}

void request_head_write_param_headers(const RequestHead *head, Slice params, Buffer *out) {
    if (head->all_headers.data)
        buffer_append(out, SLICE(PARAM_HEADERS_COMPLETE));
    for (Slice name, value; head->has_param_headers && fcgi_take_param(&params, &name, &value) > 0;)
        if (slice_eat(&name, SLICE(PARAM_HEADER_PREFIX)))
            buffer_printf(out, "%.*s:%.*s\n", SLICE_ARGS(name), SLICE_ARGS(value));
}

bool request_head_is_from_loopback(const RequestHead *head) {
    return address_is_loopback(head->remote_address) || slice_is(head->remote_address, "unix:");
}
