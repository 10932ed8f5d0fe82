#include "front/http/cors.h"

#include <ctype.h>

/* nginx's buffer for response headers may be as small as 4 KiB. */
#define REQUESTED_MAX (2 * KIB)

static bool is_list_of_names(Slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) &&
            (!text.data[i] || !strchr("-_., ", text.data[i])))
            return false;
    return text.size > 0 && text.size <= REQUESTED_MAX;
}

void cors_write_headers(Buffer *out, const RequestHead *head) {
    buffer_printf(out,
                  "Access-Control-Allow-Origin: %.*s\r\n"
                  "Access-Control-Expose-Headers: Mcp-Session-Id, MCP-Protocol-Version, "
                  "WWW-Authenticate, Retry-After\r\n"
                  "Vary: Origin\r\n",
                  SLICE_ARGS(head->origin));
    if (!slice_is(head->method, "OPTIONS"))
        return;

    buffer_printf(out, "Access-Control-Allow-Methods: GET, POST, DELETE, OPTIONS\r\n"
                       "Access-Control-Max-Age: 7200\r\n"
                       "Access-Control-Allow-Headers: Accept, Authorization, Content-Type, "
                       "Last-Event-ID, MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name");
    /* Each tool chooses its own Mcp-Param- headers, so allow the requested names. */
    if (is_list_of_names(head->requested_headers))
        buffer_printf(out, ", %.*s", SLICE_ARGS(head->requested_headers));
    buffer_append(out, SLICE("\r\n"));
}
