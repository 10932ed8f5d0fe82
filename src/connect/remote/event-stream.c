/* A session's GET stream. With HTTP+SSE it is the session, and carries all server messages. */
#include <errno.h>

#include "connect/remote/remote-private.h"
#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

#define ENDPOINT_TIME (10 * SECOND)
#define PAUSE_FIRST (100 * MSEC)
#define PAUSE_MAX (30 * SECOND)

/* A stream that has lasted this long resets the backoff. */
#define GOOD_TIME (5 * SECOND)

static Remote *remote_of(RemoteRequest *request) {
    return CONTAINER_OF(request, Remote, events.request);
}

static void open_stream(Remote *r) {
    EventStream *stream = &r->events;
    AUTO_STRV char **headers = NULL;

    /* If out of memory, a header is missing, and the server refuses the request. */
    strv_push(&headers, SLICE("Accept: text/event-stream"));
    remote_add_headers(r, buffer_slice(&stream->request.sse.last_id), &headers);
    stream->opened = 0;
    remote_request_start(&stream->request,
                         &(RemoteRequestSpec){"GET", r->server->url, headers, .may_repeat = true,
                                              .is_awaited = stream->state == EVENT_STREAM_SEEKING,
                                              .survives_oversize = true});
}

void event_stream_listen(Remote *r) {
    r->events.state = EVENT_STREAM_ON;
    open_stream(r);
}

void event_stream_seek_endpoint(Remote *r, const char *refusal) {
    free(r->events.refusal);
    r->events.refusal = refusal ? strdup(refusal) : NULL;
    r->events.state = EVENT_STREAM_SEEKING;
    open_stream(r);
}

void event_stream_stop(Remote *r) {
    r->events.state = EVENT_STREAM_OFF;
    remote_request_stop(&r->events.request);
    alarm_cancel(&r->events.alarm);
    task_run_this_turn(&r->pump);
}

/* With `may_be_other_kind` the handshake counts as refused, so that the other era is tried. */
static void give_up_seeking(Remote *r, const char *problem, bool may_be_other_kind) {
    RemotePost *p = LIST_FIRST(&r->waiting, RemotePost, node);
    AUTO_BUFFER Buffer cause = {0};

    event_stream_stop(r);
    r->server->speaks_http_sse = false;
    if (may_be_other_kind && r->events.refusal) {
        if (p)
            remote_refuse(r, p, JSONRPC_SERVER_ERROR, r->events.refusal);
        return;
    }
    buffer_printf(&cause, "%s: its stream has named no endpoint", r->server->origin);
    if (p)
        remote_post_fail(p, problem ?: buffer_string(&cause), false);
}

static void lose_stream(Remote *r, const char *problem) {
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause, "%s: its stream has ended early, and the session with it%s%s",
                  r->server->origin, problem ? "; " : "", problem ?: "");
    remote_lose_session(r, buffer_string(&cause));
}

static void take_endpoint(Remote *r, Slice text) {
    AUTO_FREE char *reference = slice_dup(slice_trim(text));
    AUTO_FREE char *url = reference && text_is_printable(text)
                              ? target_resolve(r->events.request.url, reference)
                              : NULL;
    AUTO_BUFFER Buffer problem = {0};

    if (r->events.state != EVENT_STREAM_SEEKING) {
        if (r->endpoint && !slice_is(slice_of(url), r->endpoint))
            lose_stream(r, NULL);
    } else if (url && target_is_same_origin(url, r->server->url)) {
        r->endpoint = TAKE_PTR(url);
        r->server->speaks_http_sse = true;
        r->events.state = EVENT_STREAM_ON;
        alarm_cancel(&r->events.alarm);
        task_run_this_turn(&r->pump);
    } else {
        buffer_printf(&problem, "%s: the endpoint that its stream names is not at the same origin",
                      r->server->origin);
        give_up_seeking(r, buffer_string(&problem), false);
    }
}

static void on_accepted(RemoteRequest *request) {
    EventStream *stream = &remote_of(request)->events;

    stream->has_worked |= request->is_stream;
    stream->opened = clock_now();
    if (stream->state == EVENT_STREAM_SEEKING)
        alarm_set(&stream->alarm, ENDPOINT_TIME);
}

static void on_message(RemoteRequest *request, LineKind kind) {
    Remote *r = remote_of(request);

    if (event_is_endpoint(request))
        take_endpoint(r, line_reader_text(&request->sse.data));
    else if (request->is_stream && event_is_message(request) && r->events.state == EVENT_STREAM_ON)
        remote_take_line(r, kind, &request->sse.data);
}

static void pause_and_reopen(EventStream *stream) {
    usec_t pause = backoff_next(&stream->pause, PAUSE_FIRST, PAUSE_MAX);

    alarm_set(&stream->alarm, MAX(stream->request.sse.retry, pause));
}

static void on_ended(RemoteRequest *request, const RemoteRequestEnd *end) {
    Remote *r = remote_of(request);
    EventStream *stream = &r->events;
    bool is_transient =
        end->status == 0 || end->status == 409 || end->status == 429 || end->status >= 500;
    bool has_lasted = stream->opened > 0 && clock_now() - stream->opened > GOOD_TIME;

    if (has_lasted)
        backoff_reset(&stream->pause);
    if (stream->state == EVENT_STREAM_SEEKING)
        give_up_seeking(r, end->problem, !is_transient && end->status != 401 && end->status != 403);
    /* With HTTP+SSE calls wait for this stream, so it is resumed promptly or not at all. */
    else if (r->endpoint && (request->sse.last_id.size == 0 || !request->is_stream ||
                             stream->pause.delay > SECOND))
        lose_stream(r, end->problem);
    else if (request->is_stream || is_transient || (stream->has_worked && end->status == 401))
        pause_and_reopen(stream);
    else if (end->status == 404 && stream->has_worked && r->session_id)
        remote_lose_session(r, end->problem);
    else if (end->status == 400 && request->sse.last_id.size > 0) {
        /* The server no longer knows that event. */
        buffer_reset(&request->sse.last_id);
        open_stream(r);
    } else
        event_stream_stop(r);
}

static void on_alarm(Alarm *alarm) {
    Remote *r = CONTAINER_OF(alarm, Remote, events.alarm);

    if (r->events.state == EVENT_STREAM_SEEKING)
        give_up_seeking(r, NULL, true);
    else
        open_stream(r);
}

int event_stream_init(Remote *r) {
    static const RemoteRequestOps ops = {on_accepted, on_message, on_ended};

    remote_request_init(&r->events.request, r->server, &ops);
    return alarm_init(&r->events.alarm, on_alarm);
}

void event_stream_clear(Remote *r) {
    remote_request_clear(&r->events.request);
    alarm_clear(&r->events.alarm);
    free(r->events.refusal);
}
