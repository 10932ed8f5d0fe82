#include "cli/banner.h"

#include <stdio.h>

#include "base/json.h"
#include "protocol/http/url.h"

static void write_url(Buffer *out, const Setup *setup, const char *base, const ServerConfig *server,
                      Endpoint endpoint) {
    buffer_append(out, slice_of(setup->front.public_url ?: base));
    if (setup_count_servers(setup) > 1) {
        buffer_append_char(out, '/');
        url_write_path(out, slice_of(server->name));
    }
    url_write_path(out, slice_of(server->paths[endpoint]));
}

void banner_print(const Setup *setup, const Address *address, const char *token) {
    AUTO_BUFFER Buffer base = {0}, urls = {0}, snippet = {0};
    const AuthConfig *auth = &setup->front.auth;
    const char *loopback = address->numeric[0] == '[' ? "[::1]" : "127.0.0.1";

    buffer_printf(&base, "http://%s:%s", address->is_any ? loopback : address->name, address->port);
    for (const PoolConfig *pool = setup->pools; pool < setup->pools + setup->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            buffer_printf(&urls, "\n  %s\n    Streamable HTTP  ", s->name);
            write_url(&urls, setup, buffer_string(&base), s, ENDPOINT_MCP);
            buffer_printf(&urls, "\n    HTTP+SSE         ");
            write_url(&urls, setup, buffer_string(&base), s, ENDPOINT_SSE);

            bool streams_only = s->scope == SCOPE_BROADCAST;
            buffer_printf(&snippet, "%s\n    ", snippet.size > 0 ? "," : "");
            json_write_string(&snippet, s->name);
            buffer_printf(&snippet, ": { \"type\": \"%s\", \"url\": \"",
                          streams_only ? "sse" : "http");
            write_url(&snippet, setup, buffer_string(&base), s,
                      streams_only ? ENDPOINT_SSE : ENDPOINT_MCP);
            if (token || (auth->mode == AUTH_LOGIN && !auth->oauth.issuer))
                buffer_printf(&snippet,
                              "\",\n      \"headers\": { \"Authorization\": \"Bearer %s\" } }",
                              token ?: "TOKEN");
            else
                buffer_printf(&snippet, "\" }");
        }
    if (token)
        buffer_printf(&urls,
                      "\n\nOther hosts can reach this address, so callers need this token, which "
                      "lasts as long as\nthis run. It travels in the clear.\n\n  %s",
                      token);

    printf("mcp-relay is listening on %s\n%s\n\n"
           "Status page: %s/status\n\n"
           "Paste this into your client's configuration:\n\n"
           "{\n  \"mcpServers\": {%s\n  }\n}\n\n"
           "Press Ctrl-C to stop.\n",
           buffer_string(&base), buffer_string(&urls), buffer_string(&base),
           buffer_string(&snippet));
    fflush(stdout);
}
