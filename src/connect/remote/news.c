/* A session's GET. Under HTTP+SSE it is the session, and carries all that the server says. */
#include <errno.h>

#include "base/clock.h"
#include "base/strv.h"
#include "base/text.h"
#include "connect/remote/remote-private.h"
#include "protocol/mcp/jsonrpc.h"

#define ENDPOINT_TIME (10 * SECOND)
#define PAUSE_FIRST (100 * MSEC)
#define PAUSE_MAX (30 * SECOND)

/* A stream that has lasted this long has not failed. */
#define GOOD_TIME (5 * SECOND)

static Remote *remote_of(Request *request) {
    return CONTAINER_OF(request, Remote, news.request);
}

static void open_stream(Remote *r) {
    News *n = &r->news;
    AUTO_STRV char **headers = NULL;

    /* Without memory for a header, the server refuses it. */
    strv_push(&headers, SLICE("Accept: text/event-stream"));
    remote_add_headers(r, buffer_slice(&n->request.sse.last_id), &headers);
    n->opened = 0;
    request_start(&n->request,
                  &(RequestPlan){"GET", r->server->url, headers, .may_repeat = true,
                                 .is_awaited = n->state == NEWS_SEEKING, .carries_all = true});
}

void news_listen(Remote *r) {
    r->news.state = NEWS_ON;
    open_stream(r);
}

void news_seek_endpoint(Remote *r, const char *refusal) {
    free(r->news.refusal);
    r->news.refusal = refusal ? strdup(refusal) : NULL;
    r->news.state = NEWS_SEEKING;
    open_stream(r);
}

void news_stop(Remote *r) {
    r->news.state = NEWS_OFF;
    request_stop(&r->news.request);
    alarm_cancel(&r->news.alarm);
    task_run_this_turn(&r->pump);
}

/* With `may_be_other_kind` the handshake counts as refused, so that the other era is tried. */
static void give_up_seeking(Remote *r, const char *problem, bool may_be_other_kind) {
    Post *p = LIST_FIRST(&r->waiting, Post, node);
    AUTO_BUFFER Buffer cause = {0};

    news_stop(r);
    r->server->speaks_http_sse = false;
    if (may_be_other_kind && r->news.refusal) {
        if (p)
            remote_refuse(r, p, JSONRPC_SERVER_ERROR, r->news.refusal);
        return;
    }
    buffer_printf(&cause, "%s: its stream has named no endpoint", r->server->origin);
    if (p)
        post_fail(p, problem ?: buffer_string(&cause), false);
}

static void lose_stream(Remote *r, const char *problem) {
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause, "%s: its stream has ended early, and the session with it%s%s",
                  r->server->origin, problem ? "; " : "", problem ?: "");
    remote_lose_session(r, buffer_string(&cause));
}

static void take_endpoint(Remote *r, Slice text) {
    AUTO_FREE char *reference = slice_dup(slice_trim(text));
    AUTO_FREE char *url =
        reference && text_is_printable(text) ? web_resolve(r->news.request.url, reference) : NULL;
    AUTO_BUFFER Buffer problem = {0};

    if (r->news.state != NEWS_SEEKING) {
        if (r->endpoint && !slice_is(slice_of(url), r->endpoint))
            lose_stream(r, NULL);
    } else if (url && web_is_same_origin(url, r->server->url)) {
        r->endpoint = TAKE_PTR(url);
        r->server->speaks_http_sse = true;
        r->news.state = NEWS_ON;
        alarm_cancel(&r->news.alarm);
        task_run_this_turn(&r->pump);
    } else {
        buffer_printf(&problem, "%s: the endpoint that its stream names is not at the same origin",
                      r->server->origin);
        give_up_seeking(r, buffer_string(&problem), false);
    }
}

static void on_accepted(Request *request) {
    News *n = &remote_of(request)->news;

    n->has_worked |= request->is_stream;
    n->opened = clock_now();
    if (n->state == NEWS_SEEKING)
        alarm_set(&n->alarm, ENDPOINT_TIME);
}

static void on_message(Request *request, LineKind kind) {
    Remote *r = remote_of(request);

    if (event_is_endpoint(request))
        take_endpoint(r, line_reader_text(&request->sse.data));
    else if (request->is_stream && event_is_message(request) && r->news.state == NEWS_ON)
        remote_take_line(r, kind, &request->sse.data);
}

static void pause_and_reopen(News *n) {
    usec_t pause = backoff_next(&n->pause, PAUSE_FIRST, PAUSE_MAX);

    alarm_set(&n->alarm, MAX(n->request.sse.retry, pause));
}

static void on_ended(Request *request, const RequestEnd *end) {
    Remote *r = remote_of(request);
    News *n = &r->news;
    bool may_pass =
        end->status == 0 || end->status == 409 || end->status == 429 || end->status >= 500;
    bool has_lasted = n->opened > 0 && clock_now() - n->opened > GOOD_TIME;

    if (has_lasted)
        backoff_reset(&n->pause);
    if (n->state == NEWS_SEEKING)
        give_up_seeking(r, end->problem, !may_pass && end->status != 401 && end->status != 403);
    /* Calls wait for it, so it is resumed at once or not at all. */
    else if (r->endpoint &&
             (request->sse.last_id.size == 0 || !request->is_stream || n->pause.delay > SECOND))
        lose_stream(r, end->problem);
    else if (request->is_stream || may_pass || (n->has_worked && end->status == 401))
        pause_and_reopen(n);
    else if (end->status == 404 && n->has_worked && r->session_id)
        remote_lose_session(r, end->problem);
    else if (end->status == 400 && request->sse.last_id.size > 0) {
        /* It no longer knows that event. */
        buffer_reset(&request->sse.last_id);
        open_stream(r);
    } else
        news_stop(r);
}

static void on_alarm(Alarm *alarm) {
    Remote *r = CONTAINER_OF(alarm, Remote, news.alarm);

    if (r->news.state == NEWS_SEEKING)
        give_up_seeking(r, NULL, true);
    else
        open_stream(r);
}

int news_init(Remote *r) {
    static const RequestOps ops = {on_accepted, on_message, on_ended};

    request_init(&r->news.request, r->server, &ops);
    return alarm_init(&r->news.alarm, on_alarm);
}

void news_clear(Remote *r) {
    request_clear(&r->news.request);
    alarm_clear(&r->news.alarm);
    free(r->news.refusal);
}
