/* Lets a request in on its headers alone, so that a stranger cannot make us hold a body. */
#include <errno.h>

#include "front/http/response.h"
#include "front/login/challenge.h"
#include "front/login/guard.h"
#include "front/pools/route.h"
#include "front/transport/transport-private.h"
#include "protocol/mcp/revision.h"

static McpRequest *mcp_request_new(Front *front, Request *http) {
    const Head *head = request_head(http);
    McpRequest *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (McpRequest){
        .front = front, .http = http, .head = head, .edge = edge_choice_parse(head->edge)};
    list_init(&r->node);
    request_set_userdata(http, r);

    /* A host that is no node has no edge. But a probe must never be taken for a client's GET. */
    if (!*front->terms.node.text && r->edge != EDGE_PROBE)
        r->edge = EDGE_NONE;
    r->is_health_check = slice_is(head->route, HEALTH_PATH) || r->edge == EDGE_PROBE;
    if (head->session.size == 0 && slice_is(head->protocol_version, REVISION_STATELESS))
        request_set_stateless(http);
    response_head(http)->cors = guard_allows_origin(front->config, head);
    return r;
}

void admission_on_freed(void *request) {
    McpRequest *r = request;

    list_remove(&r->node);
    upload_end(r);
    identity_clear(&r->identity);
    exchange_free(&r->exchange);
    free(r);
}

static bool needs_login(const McpRequest *r) {
    return !request_has_method(r->http, "OPTIONS") && !r->is_health_check &&
           !(r->front->config->auth.mode == AUTH_LOGIN && challenge_is_probe(r->head));
}

/* Returns false if the request has been refused, and freed. */
static bool log_in(McpRequest *r) {
    LoginResult result = login_admit(r->front->logins, r->http, &r->identity);

    if (result == LOGIN_REFUSED)
        return false;
    r->login = result == LOGIN_WAITS ? AWAITS_KEYS : LOGGED_IN;
    request_pause(r->http, r->login == AWAITS_KEYS);
    if (r->login == AWAITS_KEYS)
        list_append(&r->front->awaiting_keys, &r->node);
    return true;
}

int admission_on_head(void *front, Request *http) {
    McpRequest *r = mcp_request_new(front, http);
    const Head *head = request_head(http);

    if (!r)
        return -ENOMEM;

    const char *refusal = r->is_health_check ? NULL : guard_check(r->front->config, head);
    if (refusal)
        request_refuse(http, HTTP_FORBIDDEN, "%s", refusal);
    else if (head->conflicted)
        request_refuse(http, HTTP_BAD_REQUEST, "The header %s has two values", head->conflicted);
    else if (needs_login(r) && log_in(r) && !serve_refuse_if_backed_up(r))
        return request_accept_body(http);
    return 0;
}

void admission_on_complete(void *request) {
    McpRequest *r = request;

    upload_end(r);
    if (r->login != AWAITS_KEYS)
        serve(r);
}

void admission_on_keys(void *front) {
    List waiting;

    list_take_all(&waiting, &((Front *)front)->awaiting_keys);
    for (McpRequest *r; (r = LIST_FIRST(&waiting, McpRequest, node));) {
        list_remove(&r->node);
        if (log_in(r) && request_is_complete(r->http))
            admission_on_complete(r);
    }
}

static void check_again(Request *http) {
    McpRequest *r = request_userdata(http);

    /* A call may finish after its OAuth token has expired. So may HTTP+SSE, whose POSTs are
     * checked. */
    if (!r || r->login != LOGGED_IN ||
        login_still_holds(r->front->logins, r->head, &r->identity,
                          !r->is_get_stream && !r->is_listen))
        return;
    /* A stream that has only outlived its token may be resumed with the next. */
    if (r->exchange)
        (login_still_holds(r->front->logins, r->head, &r->identity, true)
             ? exchange_fail
             : exchange_revoke)(r->exchange, LINK_REVOKED_CAUSE);
    else
        challenge_for_login(http, r->front->config, true,
                            "the token has expired or has been revoked");
}

void admission_check_again(void *front) {
    http_server_visit(((Front *)front)->http, check_again);
}
