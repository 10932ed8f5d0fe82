/*
 * Many servers answer 400 both for a lost session and for a bad request, and only the wording
 * differs. A ping tells the two apart, since nothing but its session can be wrong with it.
 */
#include "connect/remote/remote-private.h"
#include "lib/base/strv.h"
#include "lib/mcp/jsonrpc.h"

#define CHECK_TIME (10 * SECOND)

static RemotePost *find_refused(Remote *r) {
    LIST_FOREACH(RemotePost, p, &r->sent, node)
        if (p->refusal)
            return p;
    return NULL;
}

static void conclude(Remote *r, const char *loss) {
    remote_request_stop(&r->check);
    task_run_this_turn(&r->pump);
    if (loss)
        remote_lose_session(r, loss);
    for (RemotePost *p; (p = find_refused(r));)
        if (!loss && p->refusal_code != 0)
            remote_refuse(r, p, p->refusal_code, p->refusal);
        else
            remote_post_fail(p, p->refusal, loss);
}

static void on_accepted(RemoteRequest *request) {
    conclude(CONTAINER_OF(request, Remote, check), NULL);
}

static void on_ended(RemoteRequest *request, const RemoteRequestEnd *end) {
    bool is_lost = (end->status == 400 || end->status == 404 || end->status == 410) &&
                   (!end->error || jsonrpc_error_code(end->error) != JSONRPC_METHOD_NOT_FOUND);

    conclude(CONTAINER_OF(request, Remote, check), is_lost ? end->problem : NULL);
}

void session_check_init(Remote *r) {
    static const RemoteRequestOps ops = {on_accepted, NULL, on_ended};

    remote_request_init(&r->check, r->server, &ops);
}

void session_check_begin(Remote *r) {
    AUTO_STRV char **headers = NULL;

    if (remote_request_is_running(&r->check))
        return;
    if (remote_add_post_headers(&headers) < 0 || remote_add_headers(r, SLICE_NONE, &headers) < 0)
        conclude(r, NULL);
    else
        remote_request_start(&r->check,
                             &(RemoteRequestSpec){"POST", r->endpoint ?: r->server->url, headers,
                                                  JSONRPC_PING, CHECK_TIME, .may_repeat = true});
}
