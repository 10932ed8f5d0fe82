/* The page for a person who has opened the relay's URL in a browser. */
#include "front/http/response.h"
#include "front/transport/transport-private.h"
#include "lib/contract/portal.h"
#include "lib/html/page.h"
#include "lib/http/url.h"

static const Template templates[] = {
#include "templates-front.inc"
    {0}};

static bool is_endpoint(Slice route) {
    Slice last = slice_skip(route, route.size - MIN(route.size, strlen("/mcp")));

    return slice_is(last, "/mcp") || slice_is(last, "/sse");
}

static void describe_urls(json_object *data, const FrontConfig *config, const RequestHead *head) {
    AUTO_BUFFER Buffer url = {0}, portal = {0};

    if (config->public_url) {
        buffer_printf(&url, "%s", config->public_url);
    } else {
        buffer_printf(&url, "%s://%.*s", slice_is(head->scheme, "https") ? "https" : "http",
                      SLICE_ARGS(head->host));
        url_write_path(&url, head->mount);
    }
    if (config->auth.has_portal)
        buffer_printf(&portal, "%s" PORTAL_PATH "/", buffer_string(&url));
    url_write_path(&url, is_endpoint(head->route)
                             ? slice_head(head->route, head->route.size - strlen("/mcp"))
                             : SLICE_NONE);
    buffer_printf(&url, "/mcp");

    page_put_url(data, buffer_string(&url));
    jtree_put_bytes(data, "portal", buffer_slice(&portal));
    jtree_put_bool(data, "needsToken",
                   config->auth.mode == AUTH_REQUIRED && !config->auth.has_portal &&
                       !config->auth.oauth.issuer);
}

void landing_explain(void *front, HttpRequest *http, HttpStatus status, const char *message) {
    const RequestHead *head = http_request_head(http);
    bool is_root = head->route.size <= 1 || slice_is(head->route, PORTAL_PATH);
    bool is_welcome = status != HTTP_FORBIDDEN &&
                      (is_root || (status != HTTP_NOT_FOUND && is_endpoint(head->route)));
    AUTO_JTREE json_object *data = json_object_new_object();
    AUTO_BUFFER Buffer body = {0}, headers = {0};

    jtree_put_bytes(
        data, "title",
        slice_of(is_welcome ? "This address is for your assistant" : "There is no page here"));
    jtree_put_bytes(data, "problem", is_welcome ? SLICE_NONE : slice_of(message));
    if (status != HTTP_FORBIDDEN)
        describe_urls(data, ((Front *)front)->config, head);
    page_write(&body, templates, "landing", data);
    page_write_headers(&headers, false);

    http_response_head(http)->more = buffer_string(&headers);
    http_response_write_whole(http, is_root && is_welcome ? HTTP_OK : status,
                              "text/html; charset=utf-8", buffer_slice(&body));
    http_request_finish(http);
}
