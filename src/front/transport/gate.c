/* Admits a request on its headers, so an unauthenticated caller cannot make us buffer a body. */
#include <errno.h>

#include "front/auth/challenge.h"
#include "front/auth/guard.h"
#include "front/http/response.h"
#include "front/pools/route.h"
#include "front/transport/transport-private.h"
#include "lib/mcp/revision.h"

static McpRequest *mcp_request_new(Front *front, HttpRequest *http) {
    const RequestHead *head = http_request_head(http);
    McpRequest *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (McpRequest){
        .front = front, .http = http, .head = head, .edge = edge_choice_parse(head->edge)};
    list_init(&r->node);
    http_request_set_userdata(http, r);

    /* Outside a cluster there is no edge. But a probe must never be treated as a client's GET. */
    if (!*front->shared.node.text && r->edge != EDGE_PROBE)
        r->edge = EDGE_NONE;
    r->is_health_check = slice_is(head->route, HEALTH_PATH) || r->edge == EDGE_PROBE;
    if (head->session.size == 0 && slice_is(head->protocol_version, REVISION_STATELESS))
        http_request_set_stateless(http);
    http_response_head(http)->cors = guard_allows_origin(front->config, head);
    return r;
}

void gate_on_freed(void *request) {
    McpRequest *r = request;

    list_remove(&r->node);
    upload_end(r);
    identity_clear(&r->identity);
    pool_exchange_free(&r->exchange);
    free(r);
}

static bool needs_auth(const McpRequest *r) {
    return !http_request_has_method(r->http, "OPTIONS") && !r->is_health_check &&
           !(r->front->config->auth.mode == AUTH_REQUIRED && challenge_is_probe(r->head));
}

/* Returns false if the request has been refused, and freed. */
static bool try_authenticate(McpRequest *r) {
    AuthResult result = authenticate(r->front->authenticator, r->http, &r->identity);

    if (result == AUTH_REFUSED)
        return false;
    r->auth = result == AUTH_WAITS ? AWAITS_AUTH : AUTHENTICATED;
    http_request_pause(r->http, r->auth == AWAITS_AUTH);
    if (r->auth == AWAITS_AUTH)
        list_append(&r->front->awaiting_auth, &r->node);
    return true;
}

int gate_on_head(void *front, HttpRequest *http) {
    McpRequest *r = mcp_request_new(front, http);
    const RequestHead *head = http_request_head(http);

    if (!r)
        return -ENOMEM;

    const char *refusal = r->is_health_check ? NULL : guard_check(r->front->config, head);
    if (refusal)
        http_request_refuse(http, HTTP_FORBIDDEN, "%s", refusal);
    else if (head->conflicted)
        http_request_refuse(http, HTTP_BAD_REQUEST, "The header %s has two values",
                            head->conflicted);
    else if (needs_auth(r) && try_authenticate(r) && !serve_refuse_if_backed_up(r))
        return http_request_accept_body(http);
    return 0;
}

void gate_on_complete(void *request) {
    McpRequest *r = request;

    upload_end(r);
    if (r->auth != AWAITS_AUTH)
        serve(r);
}

void gate_on_wait_ended(void *front) {
    List waiting;

    list_take_all(&waiting, &((Front *)front)->awaiting_auth);
    for (McpRequest *r; (r = LIST_FIRST(&waiting, McpRequest, node));) {
        list_remove(&r->node);
        if (try_authenticate(r) && http_request_is_complete(r->http))
            gate_on_complete(r);
    }
}

static void check_again(HttpRequest *http) {
    McpRequest *r = http_request_userdata(http);

    /* A call may outlive its OAuth token. So may an HTTP+SSE stream, whose POSTs are checked. */
    if (!r || r->auth != AUTHENTICATED ||
        authentication_still_holds(r->front->authenticator, r->head, &r->identity,
                                   !r->is_get_stream && !r->is_listen))
        return;
    /* If the token has merely expired, the stream may be resumed with a new one. */
    if (r->exchange)
        (authentication_still_holds(r->front->authenticator, r->head, &r->identity, true)
             ? pool_exchange_fail
             : pool_exchange_revoke)(r->exchange, LINK_REVOKED_CAUSE);
    else
        challenge_for_auth(http, r->front->config, true,
                           "the token has expired or has been revoked");
}

void gate_check_again(void *front) {
    http_server_visit(((Front *)front)->http, check_again);
}
