#include "cli/run/banner.h"

#include <stdio.h>

#include "lib/http/url.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

typedef struct Banner {
    const char *base;  /* the start of every URL */
    const char *token; /* to show in the snippet, or NULL */
    Buffer urls, snippet;
} Banner;

/* `name` is NULL if the URL has no server or hub name in its path. */
static void write_url(Buffer *out, const Banner *b, const char *name, const char *path) {
    buffer_printf(out, "%s%s", b->base, name ? "/" : "");
    url_write_path(out, slice_of(name));
    url_write_path(out, slice_of(path));
}

static void add_urls(Banner *b, const char *heading, const char *name, const char *mcp,
                     const char *sse) {
    buffer_printf(&b->urls, "\n  %s\n    Streamable HTTP  ", heading);
    write_url(&b->urls, b, name, mcp);
    buffer_printf(&b->urls, "\n    HTTP+SSE         ");
    write_url(&b->urls, b, name, sse);
}

static void add_entry(Banner *b, const char *key, const char *type, const char *name,
                      const char *path) {
    buffer_printf(&b->snippet, "%s\n    ", b->snippet.size > 0 ? "," : "");
    jwrite_string(&b->snippet, key);
    buffer_printf(&b->snippet, ": { \"type\": \"%s\", \"url\": \"", type);
    write_url(&b->snippet, b, name, path);
    if (b->token)
        buffer_printf(&b->snippet, "\",\n      \"headers\": { \"Authorization\": \"Bearer %s\" } }",
                      b->token);
    else
        buffer_printf(&b->snippet, "\" }");
}

/* Returns true if there is a URL that serves all the servers. */
static bool add_hubs(Banner *b, const RelayConfig *relay) {
    const FrontConfig *front = &relay->front;
    bool is_default = relay_config_defaults_to_hub(relay),
         has_all = is_default || (relay_config_count_servers(relay) > 1 &&
                                  !relay_config_has_server(relay, HUB_OF_ALL));
    const char *name = !is_default && (front->default_server || relay_config_sole_server(relay))
                           ? HUB_OF_ALL
                           : NULL;

    if (has_all) {
        add_urls(b, "All servers", name, "/mcp", "/sse");
        add_entry(b, "relay", "http", name, "/mcp");
        buffer_printf(&b->urls, "\n    Each is also on its own, at /NAME/mcp and /NAME/sse.");
    }
    for (size_t i = 0; i < front->hubs.count; i++)
        if (!has_all || strcmp(front->hubs.all[i].name, HUB_OF_ALL) != 0)
            add_urls(b, front->hubs.all[i].name, front->hubs.all[i].name, "/mcp", "/sse");
    return has_all;
}

static bool has_usual_paths(const ServerConfig *s) {
    return strcmp(s->paths[ENDPOINT_MCP], "/mcp") == 0 &&
           strcmp(s->paths[ENDPOINT_SSE], "/sse") == 0;
}

static void add_servers(Banner *b, const RelayConfig *relay, bool are_in_hub) {
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++) {
            bool is_sole = s == relay_config_sole_server(relay) &&
                           !relay_config_defaults_to_hub(relay) &&
                           (!relay->front.default_server || relay_config_count_servers(relay) == 1);
            const char *name = is_sole ? NULL : s->name;

            if (!relay_config_serves(relay, s))
                continue;

            if (!are_in_hub || is_sole || s->scope == SCOPE_BROADCAST || !has_usual_paths(s))
                add_urls(b, s->name, name, s->paths[ENDPOINT_MCP], s->paths[ENDPOINT_SSE]);
            if (s->scope == SCOPE_BROADCAST)
                add_entry(b, s->name, "sse", name, s->paths[ENDPOINT_SSE]);
            else if (!are_in_hub)
                add_entry(b, s->name, "http", name, s->paths[ENDPOINT_MCP]);
        }
}

void banner_print(const RelayConfig *relay, const Address *address, const Address *metrics,
                  const char *token) {
    const AuthConfig *auth = &relay->front.auth;
    AUTO_BUFFER Buffer base = {0};

    address_write_url(&base, address);

    Banner b = {relay->front.public_url ?: buffer_string(&base),
                .token =
                    token
                        ?: auth->mode == AUTH_REQUIRED && !auth->oauth.issuer && !auth->has_portal
                           ? "TOKEN"
                           : NULL};
    add_servers(&b, relay, add_hubs(&b, relay));
    if (auth->has_portal)
        buffer_printf(
            &b.urls, "\n\nPortal: %s/portal/ ('mcp-relay user add NAME' invites a person)", b.base);
    if (*metrics->port) {
        buffer_printf(&b.urls, "\n\nMetrics: ");
        address_write_url(&b.urls, metrics);
        buffer_printf(&b.urls, "/metrics");
    }
    if (token)
        buffer_printf(&b.urls,
                      "\n\nOther hosts can reach this address, so callers need this token, which "
                      "lasts as long as\nthis run. It travels in the clear.\n\n  %s",
                      token);

    printf("mcp-relay is listening on %s\n%s\n\n"
           "Status page: %s/status\n\n"
           "Paste this into your client's configuration:\n\n"
           "{\n  \"mcpServers\": {%s\n  }\n}\n\n"
           "Press Ctrl-C to stop.\n",
           buffer_string(&base), buffer_string(&b.urls), buffer_string(&base),
           buffer_string(&b.snippet));
    fflush(stdout);
    buffer_clear(&b.urls);
    buffer_clear(&b.snippet);
}
