#include <errno.h>

#include "connect/remote/remote-private.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

/* How many notifications and responses may be in flight at once. */
#define NOTIFICATIONS_MAX 8

#define DELETE_TIMEOUT (1500 * MSEC)

static size_t n_closing;

static int add_header(char ***headers, const char *name, Slice value) {
    AUTO_BUFFER Buffer line = {0};

    if (value.size == 0)
        return 0;
    buffer_printf(&line, "%s: %.*s", name, SLICE_ARGS(value));
    return line.failed ? -ENOMEM : strv_push(headers, buffer_slice(&line));
}

int remote_add_post_headers(char ***headers) {
    return strv_push(headers, SLICE("Content-Type: application/json"))
               ?: strv_push(headers, SLICE("Accept: application/json, text/event-stream"));
}

int remote_add_headers(const Remote *r, Slice last_event, char ***headers) {
    return add_header(headers, "Mcp-Session-Id", slice_of(r->session_id))
        ?: add_header(headers, "MCP-Protocol-Version", slice_of(r->version))
        ?: add_header(headers, "Last-Event-ID", last_event);
}

static RemotePost *find_request(Remote *r, Slice id) {
    return TABLE_FIND(&r->by_id, jsonrpc_parse_own_id(id), RemotePost, entry);
}

void remote_take_line(Remote *r, LineKind kind, LineReader *line) {
    for (size_t i = 0; kind == LINE_JSON && i < envelope_count(&line->envelope); i++) {
        Message m = envelope_message(&line->envelope, i);
        RemotePost *p =
            m.kind == MESSAGE_RESPONSE ? find_request(r, message_get(&m, FIELD_ID)) : NULL;

        if (p && p->state != POST_WAITING)
            remote_post_note_answer(p, &m);
    }
    if (r->ops)
        r->ops->line(r->owner, kind, line);
}

void remote_refuse(Remote *r, RemotePost *p, int code, const char *message) {
    CLEANUP(line_reader_clear) LineReader line;
    AUTO_BUFFER Buffer error = {0};

    line_reader_init(&line);
    jsonrpc_write_error(&error, message_get(&p->message, FIELD_ID), code, message);
    line_reader_feed_all(&line, buffer_slice(&error), error.size);
    remote_post_finish(p);
    remote_take_line(r, line_reader_finish(&line, error.size), &line);
}

void remote_lose_session(Remote *r, const char *cause) {
    if (r->loss || !r->ops || !(r->loss = strdup(cause)))
        return;
    event_stream_stop(r);
    task_run_this_turn(&r->pump);
    r->ops->session_lost(r->owner);
}

static void remote_free(Remote *r) {
    LIST_FOREACH(RemotePost, p, &r->finished, node)
        remote_post_free(p);
    event_stream_clear(r);
    remote_request_clear(&r->check);
    remote_request_clear(&r->delete_request);
    task_cancel(&r->pump);
    table_clear(&r->by_id);
    free(r->session_id);
    free(r->version);
    free(r->endpoint);
    free(r->loss);
    free(r);
}

static bool must_wait(const Remote *r, const RemotePost *p) {
    /* Responses pass the barrier: a server may send a request before it answers the handshake. */
    return r->events.state == EVENT_STREAM_SEEKING || remote_request_is_running(&r->check) ||
           (r->barrier && p->message.kind != MESSAGE_RESPONSE) ||
           (p->id == 0 && r->n_notifications_in_flight >= NOTIFICATIONS_MAX);
}

/* Finds an accepted request whose answer could only have come on the GET stream. */
static RemotePost *find_stranded(Remote *r) {
    LIST_FOREACH(RemotePost, p, &r->sent, node)
        if ((p->state == POST_ACCEPTED || p->state == POST_RESUMING) &&
            !remote_request_is_running(&p->request) && !p->alarm.set)
            return p;
    return NULL;
}

static void fail_stranded(RemotePost *p) {
    AUTO_BUFFER Buffer cause = {0};

    buffer_printf(&cause,
                  "%s: it has accepted the request, but has no stream to answer it on, and the "
                  "call may have run",
                  p->remote->server->origin);
    remote_post_fail(p, buffer_string(&cause), false);
}

static void pump(Task *task) {
    Remote *r = CONTAINER_OF(task, Remote, pump);

    for (RemotePost *p;
         r->loss && (p = find_stranded(r) ?: LIST_FIRST(&r->waiting, RemotePost, node));)
        remote_post_fail(p, r->loss, p->state == POST_WAITING);
    for (RemotePost *p; r->events.state == EVENT_STREAM_OFF && (p = find_stranded(r));)
        fail_stranded(p);
    LIST_FOREACH(RemotePost, p, &r->waiting, node) {
        if (must_wait(r, p))
            continue;
        if (r->server->speaks_http_sse && !r->endpoint && !p->is_modern)
            event_stream_seek_endpoint(r, NULL);
        else
            remote_post_send(p);
    }
    LIST_FOREACH(RemotePost, p, &r->finished, node)
        remote_post_free(p);
    if (!r->ops && !remote_request_is_running(&r->delete_request)) {
        n_closing--;
        remote_free(r);
    }
}

static void delete_on_accepted(RemoteRequest *request) {
    remote_request_stop(request);
    task_run_this_turn(&CONTAINER_OF(request, Remote, delete_request)->pump);
}

static void delete_on_ended(RemoteRequest *request, const RemoteRequestEnd *end) {
    delete_on_accepted(request);
}

Remote *remote_new(RemoteServer *server, const RemoteOps *ops, void *owner) {
    static const RemoteRequestOps delete_ops = {delete_on_accepted, NULL, delete_on_ended};
    Remote *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (Remote){server, ops, .owner = owner};
    list_init(&r->waiting);
    list_init(&r->sent);
    list_init(&r->finished);
    task_init(&r->pump, pump);
    remote_request_init(&r->delete_request, server, &delete_ops);
    session_check_init(r);
    if (event_stream_init(r) < 0)
        remote_free(TAKE_PTR(r));
    return r;
}

void remote_close(Remote **remote) {
    Remote *r = TAKE_PTR(*remote);
    AUTO_STRV char **headers = NULL;

    if (!r)
        return;
    r->ops = NULL;
    n_closing++;
    remote_request_stop(&r->check);
    event_stream_stop(r);
    LIST_FOREACH(RemotePost, p, &r->waiting, node)
        remote_post_finish(p);
    LIST_FOREACH(RemotePost, p, &r->sent, node)
        remote_post_finish(p);
    if (r->session_id && !r->loss && remote_add_headers(r, SLICE_NONE, &headers) == 0)
        remote_request_start(&r->delete_request,
                             &(RemoteRequestSpec){"DELETE", r->server->url, headers,
                                                  .timeout = DELETE_TIMEOUT, .may_repeat = true});
    task_run_this_turn(&r->pump);
}

void remote_write(Remote *r, const Rope *line, bool is_modern) {
    RemotePost *p = remote_post_new(r, line, is_modern);

    /* If out of memory, the call ends by its timeout. */
    if (!p || p->message.method != METHOD_CANCELLED)
        return;

    RemotePost *cancelled = find_request(r, message_get(&p->message, FIELD_REQUEST_ID));
    /* With 2026-07-28, closing the connection cancels the call. */
    if (is_modern || (cancelled && cancelled->state == POST_WAITING))
        remote_post_finish(p);
    if (cancelled)
        remote_post_finish(cancelled);
}

bool remote_has_session(const Remote *r) {
    return r->session_id || r->endpoint;
}

size_t remote_backlog(const Remote *r) {
    return r->backlog;
}

bool remote_has_unsent_notifications(const Remote *r) {
    return r->n_notifications > 0;
}

size_t remote_count_closing(void) {
    return n_closing;
}
