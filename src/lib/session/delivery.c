#include "lib/base/clock.h"
#include "lib/http/stateless.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/server-state.h"
#include "lib/session/session-private.h"

#define HELD_MAX (16 * KIB)

static bool is_sse(const Session *session) {
    return session->info.transport == TRANSPORT_SSE;
}

bool post_begin(Post *post, Session *session, Exchange *x) {
    Stream *stream =
        is_sse(session) ? session->output.main ?: stream_new_main(session) : stream_new(session, x);

    *post = (Post){
        .session = session, .exchange = x, .stream = stream, .arrival = server_state_stamp()};
    if (!stream) {
        exchange_end(x, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
        session_touch(session);
    }
    return stream;
}

void post_end(Post *post) {
    session_touch(post->session);
    if (!is_sse(post->session))
        stream_release(post->stream);
    else if (post->exchange)
        exchange_end(post->exchange, LINK_DONE, NULL);
}

void post_take_request(Post *post, size_t index, const Message *request) {
    SessionRequests *pending = &post->session->pending;

    post->serial = (uint32_t)index + 1;
    if (!is_sse(post->session))
        return;
    post->serial = pending->last_serial = pending->last_serial % UINT32_MAX + 1;
    stream_tell(post->stream, LINK_PENDING, post->serial, message_get(request, FIELD_ID));
    if (post->stream->exchange)
        pending->last_told = post->serial;
}

void post_answer(Post *post, const Message *request, int code, const char *text) {
    Slice id = message_get(request, FIELD_ID);
    AUTO_BUFFER Buffer reply = {0};

    if (code == 0)
        jsonrpc_write_result(&reply, id, text);
    else
        jsonrpc_write_error(&reply, id, code, text);

    Rope rope = jsonrpc_reply_or_no_memory(&reply, id);
    stream_answer(post->stream, post->serial, id, &rope);
}

void pending_attach(PendingRequest *p, Post *post) {
    p->stream = post->stream;
    p->serial = post->serial;
    stream_hold(p->stream);
}

void pending_delay_restart(PendingRequest *p, FrontLinks *fronts) {
    p->in_flight.began = clock_now();
    list_append(&fronts->calls, &p->in_flight.node);
}

void pending_detach(PendingRequest *p) {
    list_remove(&p->in_flight.node);
    if (p->stream)
        stream_release(TAKE_PTR(p->stream));
}

PendingRequest *pending_new(Post *post, const Message *request) {
    Session *session = post->session;
    /* The id is needed only to resume a stream. */
    Slice id = session_is_stateless(session) ? SLICE_NONE : message_get(request, FIELD_ID);
    PendingRequest *p = counted_malloc(sizeof *p + id.size);

    if (!p)
        return NULL;
    *p = (PendingRequest){.session = session,
                          .arrival = post->arrival,
                          .is_initialize = request->method == METHOD_INITIALIZE,
                          .id = {p->storage, id.size}};
    slice_copy_to(p->storage, id);
    list_init(&p->in_flight.node);
    list_init(&p->node);
    list_append(&session->pending.all, &p->node);
    session->pending.count++;
    pending_attach(p, post);
    return p;
}

uint64_t pending_arrival(const PendingRequest *p) {
    return p->arrival;
}

void pending_set_owner(PendingRequest *p, void *owner) {
    p->owner = owner;
}

/* On Streamable HTTP a session ends unless its "initialize" succeeds. */
static bool would_begin_session(const PendingRequest *p) {
    const SessionInfo *info = &p->session->info;

    return p->is_initialize && info->transport == TRANSPORT_STREAMABLE && !info->is_initialized;
}

void pending_free(PendingRequest *p) {
    Session *session = p->session;

    pending_detach(p);
    if (would_begin_session(p))
        session->retirement = "Connection closed: it was not initialized";
    list_remove(&p->node);
    counted_free(p);
    session->pending.count--;
    session_touch(session);
}

bool pending_can_initialize(const PendingRequest *p) {
    return !would_begin_session(p) || p->stream->exchange || p->stream->number != 0;
}

bool pending_answer(PendingRequest *p, const Rope *reply, int code) {
    Stream *stream = p->stream;

    if (!stream)
        return false;
    if (would_begin_session(p))
        stream_tell(stream, LINK_SESSION, 0, SLICE_NONE);
    if (session_is_stateless(p->session) && stream->exchange && stateless_status_of(code) != 200)
        exchange_tell_in_order(stream->exchange, LINK_STATUS, stateless_status_of(code),
                               SLICE_NONE);
    stream_answer(stream, p->serial, p->id, reply);
    return stream->exchange;
}

bool pending_refuse(PendingRequest *p, LinkOutcome outcome, const char *cause) {
    if (!p->stream || p->stream->number != 0 || !p->stream->exchange)
        return false;
    exchange_end(TAKE_PTR(p->stream->exchange), outcome, cause);
    return true;
}

bool post_refuse(Post *post, PendingRequest *p, const char *cause) {
    if (post->is_batch)
        return false;
    if (is_sse(post->session)) {
        pending_cancel(p);
        exchange_end(TAKE_PTR(post->exchange), LINK_UNAVAILABLE, cause);
        return true;
    }
    if (would_begin_session(p))
        stream_tell(p->stream, LINK_SESSION, 0, SLICE_NONE);
    return pending_refuse(p, LINK_UNAVAILABLE, cause);
}

bool pending_answer_busy(PendingRequest *p, const Rope *reply, int code, const char *cause) {
    if (!p->stream || p->stream->number != 0)
        return pending_answer(p, reply, code);
    return pending_refuse(p, LINK_UNAVAILABLE, cause);
}

void pending_cancel(PendingRequest *p) {
    stream_tell(p->stream, LINK_CANCELLED, p->serial, SLICE_NONE);
}

bool pending_set_held(PendingRequest *p, bool is_held) {
    if (!p->stream || !p->stream->exchange)
        return false;
    if (p->is_held != is_held)
        exchange_tell_in_order(p->stream->exchange, LINK_HELD, is_held, SLICE_NONE);
    p->is_held = is_held;
    return true;
}

void pending_notify(PendingRequest *p, const Rope *message) {
    if (stream_takes_notifications(p->stream))
        stream_send(p->stream, message);
    else if (p->stream)
        session_notify(p->session, AFFINITY_GET_ONLY, message);
}

/* Picks the oldest, so that the messages of one request stay on one stream, in order. */
static Stream *find_request_stream(const Session *session, bool (*will_do)(const Stream *s)) {
    LIST_FOREACH(PendingRequest, p, &session->pending.all, node)
        if (will_do(p->stream))
            return p->stream;
    return NULL;
}

static Stream *choose_stream(const Session *session, Affinity affinity) {
    Stream *main = session->output.main;

    if (affinity == AFFINITY_GET_ONLY || (affinity == AFFINITY_SESSION && main))
        return main;
    return find_request_stream(session, stream_is_live)
               ?: find_request_stream(session, stream_takes_notifications) ?: main;
}

bool session_has_stream(const Session *session) {
    return choose_stream(session, AFFINITY_REQUEST);
}

/*
 * Thousands of sessions may hold the same message, so unless it `is_bounded` they stop at a
 * fraction of the memory budget.
 */
static void hold(Session *session, const Rope *message, bool is_bounded) {
    Buffer *held = &session->output.held;
    AUTO_BUFFER Buffer line = {0};

    if (session_is_stateless(session) || held->size + message->size >= HELD_MAX ||
        (!is_bounded && buffer_memory_in_use() >
                            shared_settings_memory_budget(session->set->registry->shared) / 8))
        return;
    rope_write(&line, message);
    buffer_append_char(&line, '\n');
    if (!line.failed && !(held->data && memmem(held->data, held->size, line.data, line.size)))
        buffer_append(held, buffer_slice(&line));
}

void session_notify_once(Session *session, unsigned kind, const Rope *message) {
    Stream *stream = choose_stream(session, AFFINITY_SESSION);
    SessionOutput *output = &session->output;
    bool waits = !stream || (stream == output->main && !stream_is_live(stream));

    if (waits && (output->kinds_waiting & 1U << kind))
        return;
    output->kinds_waiting |= waits << kind;
    if (stream)
        stream_send(stream, message);
    else
        hold(session, message, message->size < 256);
}

void session_notify(Session *session, Affinity affinity, const Rope *message) {
    Stream *stream = choose_stream(session, affinity);

    if (stream)
        stream_send(stream, message);
    else if (affinity != AFFINITY_GET_ONLY)
        hold(session, message, false);
}

bool session_send_request(Session *session, PendingRequest *about, const Rope *request) {
    Stream *stream = about && stream_is_live(about->stream)
                         ? about->stream
                         : find_request_stream(session, stream_is_live) ?: session->output.main;

    if (!stream_is_live(stream))
        return false;
    stream_send(stream, request);
    return true;
}

void session_warn(Session *session, const char *text) {
    AUTO_BUFFER Buffer warning = {0};

    jsonrpc_write_warning(&warning, text);
    if (!warning.failed)
        session_notify(session, AFFINITY_GET_ONLY, (Rope[]){rope_of(buffer_slice(&warning), NULL)});
}
