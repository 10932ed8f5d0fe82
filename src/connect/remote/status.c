#include "connect/remote/status.h"

#include "lib/http/url.h"
#include "lib/json/json-text.h"

static const char *meaning_of(long status) {
    switch (status) {
    case 401:
        return "it needs a login, or has refused the credentials (unauthorized); see headers and "
               "oauth";
    case 403:
        return "it has forbidden the request";
    case 404:
        return "it has nothing at that path (not found)";
    case 405:
        return "it does not allow that method at that path";
    case 407:
        return "the proxy needs a login";
    case 413:
        return "the message is too large for it";
    case 429:
        return "it has had too many requests";
    case 508:
        return "it leads back to this relay (a loop)";
    default:
        return status >= 500 ? "it has failed, or is unavailable" : "it has refused the request";
    }
}

static bool is_page(const CurlEasy *response, Slice text) {
    return strcasestr(easy_header(response, "Content-Type") ?: "", "html") ||
           slice_starts_with(slice_trim(text), SLICE("<"));
}

/* Finds the error message where JSON-RPC, OAuth and common web frameworks put it. */
static char *find_message(Slice body) {
    static const char *const keys[] = {"error_description", "message", "detail", "error"};
    char *found = jtext_string_dup(jtext_find(jtext_find(body, "error"), "message"));

    for (size_t i = 0; !found && i < ELEMENTSOF(keys); i++)
        found = jtext_string_dup(jtext_find(body, keys[i]));
    return found;
}

void status_explain(Buffer *out, const CurlEasy *response, LineKind kind, const LineReader *body) {
    Slice text = slice_trim(line_reader_text(body));
    long status = easy_status(response);

    if (status / 100 == 2) {
        buffer_printf(out, "it has answered with %s, and not with MCP",
                      is_page(response, text) ? "an HTML page" : "something that is not JSON");
        return;
    }
    buffer_printf(out, "HTTP status %ld: ", status);
    if (easy_location(response)) {
        buffer_printf(out, "it redirects to ");
        url_write_origin(out, slice_of(easy_location(response)));
        buffer_printf(out, ", and only up to five redirections within one origin are followed");
        return;
    }
    buffer_printf(out, "%s", meaning_of(status));
    if (easy_header(response, "Retry-After"))
        buffer_printf(out, " (Retry-After: %.40s)", easy_header(response, "Retry-After"));

    AUTO_FREE char *message = kind == LINE_JSON         ? find_message(text)
                              : is_page(response, text) ? NULL
                                                        : slice_dup(text);
    if (message && *message)
        buffer_printf(out, ": %s", message);
}
