/* The rules of MCP's HTTP transports: validates a complete request, and dispatches it. */
#include <inttypes.h>

#include "front/auth/challenge.h"
#include "front/auth/header-env.h"
#include "front/http/response.h"
#include "front/pools/route.h"
#include "front/pools/via.h"
#include "front/transport/transport-private.h"
#include "lib/base/text.h"
#include "lib/http/stateless.h"
#include "lib/http/url.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

#define UNREACHABLE "Unavailable: the relay cannot reach a pool of servers"

static const char *const allowed_methods[] = {
    [ENDPOINT_MCP] = "GET, POST, DELETE, HEAD, OPTIONS",
    [ENDPOINT_SSE] = "GET, POST, DELETE, HEAD, OPTIONS",
    [ENDPOINT_MESSAGE] = "POST, HEAD, OPTIONS",
    [ENDPOINT_HEALTH] = "GET, HEAD, OPTIONS",
};

static bool is_method(const McpRequest *r, const char *method) {
    return http_request_has_method(r->http, method);
}

static void refuse_backed_up(McpRequest *r) {
    mcp_request_log_no_room(r, POOL_LINK_FULL);
    http_request_refuse(r->http, HTTP_UNAVAILABLE, "Unavailable: " POOL_LINK_FULL);
}

static void refuse_method(McpRequest *r, Endpoint endpoint) {
    http_response_head(r->http)->allow = allowed_methods[endpoint];
    http_request_refuse(r->http, HTTP_BAD_METHOD, "Method not allowed: use one of %s",
                        http_response_head(r->http)->allow);
}

static HttpStatus unavailable_status(EdgeChoice edge) {
    /*
     * After a 403, nginx tries the next node without marking this one as down. So a retry whose
     * requestState was issued here is still routed here.
     */
    if (edge == EDGE_PROBE)
        return HTTP_FORBIDDEN;
    return edge == EDGE_ANY || edge == EDGE_CALLER ? HTTP_MISDIRECTED : HTTP_UNAVAILABLE;
}

static void serve_health(McpRequest *r) {
    Front *front = r->front;
    RouteResult result = route_find_any_pool(&front->pools);
    HttpStatus unavailable = unavailable_status(r->edge);

    if (!is_method(r, "GET") && !is_method(r, "HEAD"))
        refuse_method(r, ENDPOINT_HEALTH);
    else if (front->stopping && !front->has_successor)
        http_request_reply(r->http, unavailable, "Unavailable: " RELAY_STOPPING);
    else if (front->shared.draining)
        http_request_reply(r->http, unavailable, "Unavailable: this node is draining");
    else if (result == ROUTE_WAIT)
        list_append(&front->awaiting_pools, &r->node);
    else if (result == ROUTE_FOUND)
        http_request_reply(r->http, HTTP_OK, "ok");
    else
        http_request_reply(r->http, unavailable, UNREACHABLE);
}

/* Clients reject a URL on another origin, and behind a second proxy we do not know our origin. */
static void write_endpoint_url(Buffer *out, const McpRequest *r, const Route *route) {
    const char *public_url = r->front->config->public_url;
    const RequestHead *head = r->head;

    if (public_url) {
        buffer_append(out, slice_of(public_url));
    } else {
        if (!head->forwarded)
            buffer_printf(out, "%s://%.*s", slice_is(head->scheme, "https") ? "https" : "http",
                          SLICE_ARGS(head->host));
        url_write_path(out, head->mount);
    }
    url_write_path(out, route->base);
    url_write_path(out, slice_of(*route->server->paths[ENDPOINT_MESSAGE]
                                     ? route->server->paths[ENDPOINT_MESSAGE]
                                     : "/"));
    buffer_append(out, SLICE("?session_id="));
}

/* It goes before the session's POSTs, so that their replies find the stream. */
static void on_detached(HttpRequest *http) {
    McpRequest *r = http_request_userdata(http);

    list_prepend(&r->front->awaiting_pools, &r->node);
}

static LinkOpen describe_request(const McpRequest *r, const Route *route) {
    return (LinkOpen){.server = slice_of(route->server->name),
                      .protocol_version = r->head->protocol_version,
                      .address = r->head->remote_address,
                      .user = buffer_slice(&r->identity.user),
                      .claims = buffer_slice(&r->identity.claims),
                      .traceparent = slice_head(r->head->traceparent, 128)};
}

static void reattach(McpRequest *r) {
    Front *front = r->front;
    Route route;
    RouteResult result = route_find(&front->pools, front->config, r->head->route, &route);

    if (result == ROUTE_WAIT && !front->stopping)
        list_append(&front->awaiting_pools, &r->node);
    else if (result == ROUTE_FOUND)
        pool_exchange_reattach(r->exchange, route.link, describe_request(r, &route));
    else
        pool_exchange_fail(r->exchange, "the pool that runs the server has stopped");
}

static void open_exchange(McpRequest *r, const Route *route, LinkOperation operation,
                          const LinkOpen *open) {
    AUTO_BUFFER Buffer endpoint = {0};

    if (operation == LINK_SSE_GET)
        write_endpoint_url(&endpoint, r, route);
    r->is_get_stream = operation == LINK_MCP_GET;
    if (!endpoint.failed)
        r->exchange = pool_exchange_open(
            r->http, route->link,
            &(PoolExchangeStart){
                .operation = operation,
                .open = open,
                .config = r->front->config,
                .edge = r->edge,
                .is_listen = r->is_listen,
                .is_oauth = r->identity.is_oauth,
                .carries_replies = operation != LINK_SSE_POST && !route->server->any_json,
                .endpoint = buffer_slice(&endpoint),
                .detached = on_detached,
            });
    if (!r->exchange)
        http_request_refuse(r->http, HTTP_UNAVAILABLE, "Unavailable: the relay is out of memory");
}

/* A hub gets every header that a member needs, and omits members whose headers are missing. */
static bool collect_env_headers(McpRequest *r, const Route *route, Buffer *out) {
    if (!route->is_hub)
        return header_env_collect(r->http, &r->identity, route->server, false, out);

    const HubConfig *hub = hub_configs_find(&r->front->config->hubs, slice_of(route->server->name));
    LIST_FOREACH(PoolLink, link, &r->front->pools.all, node)
        for (size_t i = 0; i < link->catalog.n_entries; i++) {
            const CatalogEntry *server = &link->catalog.entries[i];

            if (server->headers && (!hub || hub_config_has_server(hub, server->name)) &&
                !header_env_collect(r->http, &r->identity, server, true, out))
                return false;
        }
    return true;
}

static void forward(McpRequest *r, const Route *route, LinkOperation operation, Slice session) {
    LinkOpen open = describe_request(r, route);
    AUTO_BUFFER Buffer headers = {0}, env_headers = {0};
    char storage[EVENT_PENDING_MAX];
    EventId last;

    open.session = session;
    /* A Last-Event-ID that we did not issue is ignored. */
    if ((operation == LINK_MCP_GET || operation == LINK_SSE_GET) &&
        event_id_parse(r->head->last_event_id, &last, storage)) {
        open.cursor = (Slice){(char *)&last.cursor, sizeof last.cursor};
        open.session = operation == LINK_SSE_GET ? last.session : session;
    }
    if (operation == LINK_STATELESS_POST)
        request_head_write_param_headers(r->head, http_request_params(r->http), &headers);
    open.param_headers = buffer_slice(&headers);
    if ((link_operation_has_body(operation) || operation == LINK_SSE_GET) &&
        (!collect_env_headers(r, route, &env_headers) ||
         !via_collect(r->http, &r->front->pools, &env_headers)))
        return;
    open.env_headers = buffer_slice(&env_headers);

    if (headers.failed || headers.size > LINK_FIELD_MAX)
        http_request_refuse(r->http, HTTP_BAD_REQUEST,
                            "Bad request: the Mcp-Param- headers are too large");
    else if (env_headers.failed || env_headers.size > LINK_FIELD_MAX)
        http_request_refuse(r->http, HTTP_BAD_REQUEST,
                            "Bad request: the headers for headerEnv are too large");
    else if (link_operation_has_body(operation) &&
             pool_link_is_full(route->link, envelope_size(http_request_body(r->http))))
        refuse_backed_up(r);
    else
        open_exchange(r, route, operation, &open);
}

static bool lacks_session(const McpRequest *r, const Route *route) {
    return r->head->session.size == 0 && !route->server->any_json;
}

static void refuse_no_session(McpRequest *r, Slice id) {
    /* Clients read a 405 as "there is no stream yet", but a 400 as a failure. */
    if (is_method(r, "GET") || (http_request_is_stateless(r->http) && !is_method(r, "POST"))) {
        http_response_head(r->http)->allow = "POST";
        http_request_refuse(
            r->http, HTTP_BAD_METHOD, "Method not allowed: %s",
            http_request_is_stateless(r->http)
                ? REVISION_STATELESS " has only POST"
                : "a GET needs the Mcp-Session-Id that a POST of \"initialize\" gives");
        return;
    }
    http_request_fail(
        r->http, HTTP_BAD_REQUEST, id, JSONRPC_SERVER_ERROR,
        "Bad request: the Mcp-Session-Id header is missing; a session begins with a POST "
        "of \"initialize\"");
}

static void serve_get(McpRequest *r, const Route *route) {
    /* A client that was given /sse and posted there goes on to use it as /mcp. */
    bool opens_session = route->endpoint == ENDPOINT_SSE && r->head->session.size == 0;

    if (!accept_allows(&r->head->accept, MEDIA_EVENTS)) {
        http_request_refuse(r->http, HTTP_NOT_ACCEPTABLE,
                            "Not acceptable: this is a text/event-stream");
    } else if (r->front->stopping && !r->front->has_successor) {
        http_request_refuse(r->http, HTTP_UNAVAILABLE, "Unavailable: " RELAY_STOPPING);
    } else if (opens_session) {
        forward(r, route, LINK_SSE_GET, SLICE_NONE);
    } else if (lacks_session(r, route)) {
        refuse_no_session(r, SLICE_NONE);
    } else
        forward(r, route, LINK_MCP_GET, r->head->session);
}

/* Returns the id to put in an error about the whole body, if there is one. */
static Slice lone_request_id(const Envelope *body) {
    if (envelope_is_batch(body))
        return SLICE_NONE;

    Message m = envelope_message(body, 0);
    return message_has(&m, FIELD_METHOD) && !(m.found->ambiguous & JSON_BIT(FIELD_ID))
               ? message_get_id(&m, FIELD_ID)
               : SLICE_NONE;
}

/* Refuses the request and returns false if its body is not valid for the server. */
static bool check_body(McpRequest *r, const Route *route) {
    const Envelope *body = http_request_body(r->http);
    AUTO_BUFFER Buffer message = {0};
    const char *fault;

    if (!envelope_is_json(body)) {
        buffer_printf(&message, "Invalid JSON at byte %" PRIu32 ": %s", body->scanner.position,
                      body->scanner.fault);
        http_request_fail(r->http, HTTP_BAD_REQUEST, SLICE_NONE, JSONRPC_PARSE_ERROR,
                          buffer_string(&message));
        return false;
    }
    if (route->server->any_json || !(fault = envelope_client_fault(body)))
        return true;

    buffer_printf(&message, "Invalid Request: %s", fault);
    http_request_fail(r->http, HTTP_BAD_REQUEST, lone_request_id(body), JSONRPC_INVALID_REQUEST,
                      buffer_string(&message));
    return false;
}

static void serve_message(McpRequest *r, const Route *route) {
    Slice session = url_query_get(r->head->query, "session_id");

    if (!session.data)
        session = url_query_get(r->head->query, "sessionId");
    if (session.size == 0 && !route->server->any_json)
        http_request_refuse(r->http, HTTP_BAD_REQUEST,
                            "Bad request: session_id is missing; post to the URL in the stream's "
                            "\"endpoint\" event");
    else
        forward(r, route, LINK_SSE_POST, session);
}

static void serve_stateless(McpRequest *r, const Route *route) {
    StatelessFault fault = stateless_check(r->head, http_request_body(r->http));
    Message m = envelope_message(http_request_body(r->http), 0);
    AUTO_BUFFER Buffer error = {0};

    http_request_set_stateless(r->http);
    r->is_listen = m.method == METHOD_LISTEN && m.kind == MESSAGE_REQUEST;
    if (fault.code != 0) {
        stateless_write_fault(&error, lone_request_id(http_request_body(r->http)), fault, &m);
        http_request_reply_json(
            r->http, fault.code == JSONRPC_METHOD_NOT_FOUND ? HTTP_NOT_FOUND : HTTP_BAD_REQUEST,
            buffer_slice(&error));
    } else if (r->is_listen && !accept_allows(&r->head->accept, MEDIA_EVENTS)) {
        http_request_refuse(r->http, HTTP_NOT_ACCEPTABLE,
                            "Not acceptable: this is a text/event-stream");
    } else
        forward(r, route, LINK_STATELESS_POST, SLICE_NONE);
}

static void serve_calls(McpRequest *r, const Route *route) {
    Method first = envelope_message(http_request_body(r->http), 0).method;

    if (route->server->json_only && first != METHOD_LISTEN)
        http_request_accept_only_json(r->http);
    if (route->server->stateless && stateless_applies(r->head, http_request_body(r->http)))
        serve_stateless(r, route);
    else if (first == METHOD_INITIALIZE || !lacks_session(r, route) || route->server->stateless)
        forward(r, route, LINK_MCP_POST, r->head->session);
    else if (first == METHOD_DISCOVER)
        http_request_fail(r->http, HTTP_BAD_REQUEST, lone_request_id(http_request_body(r->http)),
                          JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
    else
        refuse_no_session(r, lone_request_id(http_request_body(r->http)));
}

static void serve_post(McpRequest *r, const Route *route) {
    const Accept *accept = &r->head->accept;

    if (route->endpoint != ENDPOINT_MESSAGE && !accept_allows(accept, MEDIA_JSON) &&
        !accept_allows(accept, MEDIA_EVENTS))
        http_request_refuse(r->http, HTTP_NOT_ACCEPTABLE,
                            "Not acceptable: accept application/json or text/event-stream");
    else if (!check_body(r, route))
        return;
    else if (route->endpoint == ENDPOINT_MESSAGE)
        serve_message(r, route);
    else if (route->server->any_json)
        forward(r, route, LINK_MCP_POST, r->head->session);
    else
        serve_calls(r, route);
}

static void serve_route(McpRequest *r, const Route *route) {
    bool is_mcp = route->endpoint == ENDPOINT_MCP || route->endpoint == ENDPOINT_SSE;

    if (route->endpoint == ENDPOINT_HEALTH && (is_method(r, "GET") || is_method(r, "HEAD")))
        forward(r, route, LINK_HEALTH, SLICE_NONE);
    else if (is_method(r, "HEAD"))
        http_request_reply(r->http, HTTP_OK, NULL);
    else if (route->endpoint != ENDPOINT_HEALTH && is_method(r, "POST"))
        serve_post(r, route);
    else if (is_mcp && is_method(r, "GET"))
        serve_get(r, route);
    else if (!is_mcp || !is_method(r, "DELETE"))
        refuse_method(r, route->endpoint);
    else if (lacks_session(r, route))
        refuse_no_session(r, SLICE_NONE);
    else
        forward(r, route, LINK_MCP_DELETE, r->head->session);
}

bool serve_refuse_if_backed_up(McpRequest *r) {
    uint64_t length;
    Route route;

    if (r->auth != AUTHENTICATED || !decimal_parse(r->head->content_length, &length) ||
        length <= LINK_DATA_MAX ||
        route_find(&r->front->pools, r->front->config, r->head->route, &route) != ROUTE_FOUND ||
        !pool_link_is_full(route.link, length))
        return false;
    refuse_backed_up(r);
    return true;
}

void serve(McpRequest *r) {
    Front *front = r->front;
    Route route;

    if (r->exchange) {
        reattach(r);
        return;
    }
    if (is_method(r, "OPTIONS")) {
        http_response_head(r->http)->allow = allowed_methods[ENDPOINT_MCP];
        http_request_reply(r->http, HTTP_NO_CONTENT, NULL);
        return;
    }
    if (r->is_health_check) {
        serve_health(r);
        return;
    }
    if (r->auth == NEEDS_NO_AUTH) {
        challenge_serve_probe(r->http, front->config);
        return;
    }

    RouteResult result = route_find(&front->pools, front->config, r->head->route, &route);
    /* A pool that stops after a drain cannot send new sessions to another node, so do it here. */
    bool goes_elsewhere =
        front->shared.draining && r->head->session.size == 0 && r->head->query.size == 0;

    if (result == ROUTE_WAIT && goes_elsewhere && route.link && route.link->state == POOL_PAUSED)
        result = ROUTE_UNREACHABLE;
    switch (result) {
    case ROUTE_FOUND:
        serve_route(r, &route);
        break;
    case ROUTE_WAIT:
        if (http_request_body(r->http) &&
            buffer_memory_in_use() > shared_settings_memory_budget(&front->shared) / 2)
            refuse_backed_up(r);
        else
            list_append(&front->awaiting_pools, &r->node);
        break;
    case ROUTE_UNREACHABLE:
        http_request_refuse(
            r->http, goes_elsewhere ? unavailable_status(r->edge) : HTTP_UNAVAILABLE, UNREACHABLE);
        break;
    case ROUTE_CONFLICT:
        http_request_refuse(r->http, HTTP_UNAVAILABLE,
                            "Unavailable: two pools have a server named \"%s\"",
                            route.server->name);
        break;
    case ROUTE_NO_DEFAULT:
        http_request_refuse(r->http, HTTP_NOT_FOUND,
                            "Not found: put the server's name in the path, as in /NAME/mcp, or set "
                            "defaultServer");
        break;
    case ROUTE_UNKNOWN:
        http_request_refuse(r->http, HTTP_NOT_FOUND, "Not found: no server has this path");
        break;
    }
}
