/* Serves a session's GET, and replays what its client has missed. */
#include "lib/mcp/jsonrpc.h"
#include "lib/session/session-private.h"

#define CALL_LOST \
    "Connection closed: messages of this call were lost while the stream was broken, since the " \
    "relay keeps only so much (replaySize). The call may have run"

/*
 * A client forgets its position if a resumed stream breaks before any event. A client that does not
 * support priming events gets this ping instead, and its answer is ignored.
 */
#define PLACE_HOLDER JSON_LITERAL({"jsonrpc":"2.0","id":"mcp-relay","method":"ping"})

static Stream *find_stream(Session *session, uint64_t number) {
    LIST_FOREACH(Stream, s, &session->output.streams, node)
        if (s->number == number && number != 0)
            return s;
    return NULL;
}

/* What the old exchange has yet to send is sent again if the new one resumes. */
static void dismiss_exchange(Stream *s, bool resumes) {
    SessionRegistry *registry = s->session->set->registry;

    if (!s->exchange)
        return;
    if (resumes)
        exchange_forget_unsent(s->exchange);
    backlog_add(registry->leftovers, s->exchange);
    exchange_end(TAKE_PTR(s->exchange), LINK_MOVED, NULL);
    backlog_trim(registry->leftovers, registry->shared);
}

/* The front has answered with errors all the requests that it knew of. */
static void drop_answered_requests(Stream *s) {
    uint32_t last = s->session->pending.last_told;

    LIST_FOREACH(PendingRequest, p, &s->session->pending.all, node)
        if (p->stream == s && p->serial <= last)
            pending_detach(p);
    LIST_FOREACH(Event, event, &s->log.events, log_node)
        if (event->serial != 0 && event->serial <= last)
            event_free(event);
}

/* Fails all of the stream's requests, since any may have lost messages. The stream survives. */
static void fail_requests(Stream *s, uint64_t after) {
    LIST_FOREACH(Event, event, &s->log.events, log_node)
        if (event->position > after && event->serial != 0)
            event_drop_text(event);
    LIST_FOREACH(PendingRequest, p, &s->session->pending.all, node)
        if (p->stream == s && !p->is_initialize)
            s->session->set->ops->request_lost(p->owner, &(CloseReason){.message = CALL_LOST});
}

/* Tells the front which requests are pending, so that it can fail them if this exchange breaks. */
static void tell_pending_requests(Stream *s, uint64_t after) {
    SessionRequests *pending = &s->session->pending;

    LIST_FOREACH(Event, event, &s->log.events, log_node)
        if (event->position > after && event->serial != 0)
            stream_tell(s, LINK_PENDING, event->serial, event->id);
    LIST_FOREACH(PendingRequest, p, &pending->all, node)
        if (p->stream == s)
            stream_tell(s, LINK_PENDING, p->serial, p->id);
    pending->last_told = pending->last_serial;
}

static void send_events(Stream *s, uint64_t after) {
    LIST_FOREACH(Event, event, &s->log.events, log_node) {
        AUTO_BUFFER Buffer error = {0};

        if (event->position <= after)
            continue;
        if (event->position != after + 1)
            stream_mark(s, event->position - 1, false);
        if (!event->text.data)
            jsonrpc_write_error(&error, event->id, JSONRPC_SERVER_ERROR, CALL_LOST);

        Rope message = event->text.data ? rope_of(event->text, NULL)
                                        : jsonrpc_reply_or_no_memory(&error, event->id);
        exchange_send(s->exchange, event->serial, &message);
        after = event->position;
    }
    if (after != s->position)
        stream_mark(s, s->position, false);
    s->sent = s->position;
}

/* Sends a message that has no position of its own, under the client's current event id. */
static void send_in_place(Stream *s, uint64_t position, Slice text) {
    Rope message = rope_of(text, NULL);

    stream_mark(s, position - 1, false);
    exchange_send(s->exchange, 0, &message);
}

static void continue_stream(Stream *s, Exchange *x, uint64_t after, bool unknown_past) {
    Session *session = s->session;
    bool is_sse = session->info.transport == TRANSPORT_SSE, gap = after < s->log.lost;

    stream_hold(s);
    if (gap && s->failed < s->log.lost) {
        s->failed = s->log.lost;
        session_log(session, "has lost messages while a stream was broken", " (replaySize)");
        fail_requests(s, after);
    }

    stream_take_exchange(s, x);
    tell_pending_requests(s, after);
    /* HTTP+SSE needs a position before its "endpoint" event. Other streams must be opened first. */
    if (is_sse)
        stream_mark(s, after, false);
    session_announce(session, x);
    if (!is_sse)
        stream_mark(s, after, true);
    if ((gap || unknown_past) && s == session->output.main) {
        AUTO_BUFFER Buffer warning = {0};

        jsonrpc_write_warning(&warning, "Messages may have been lost while the stream was broken");
        if (!warning.failed)
            send_in_place(s, after, buffer_slice(&warning));
    } else if (s != session->output.main && after == s->position &&
               !session_takes_priming(session)) {
        send_in_place(s, after, PLACE_HOLDER);
    }
    send_events(s, after);
    stream_release(s);
}

static void send_held_notifications(SessionOutput *output) {
    if (!output->main)
        return;
    for (Slice rest = buffer_slice(&output->held), line; slice_split(&rest, '\n', &line);) {
        Rope message = rope_of(line, NULL);

        stream_send(output->main, &message);
    }
    buffer_clear(&output->held);
    if (stream_is_live(output->main))
        output->kinds_waiting = 0;
}

bool session_resume(Session *session, Exchange *x, const EventCursor *cursor) {
    Stream *s = cursor ? find_stream(session, cursor->stream) : NULL;
    bool resumes = s && cursor->position <= s->position;

    if (resumes ? s->holds == 0 && cursor->position == s->position
                : cursor && stream_number_is_for_calls(cursor->stream)) {
        exchange_end(x, LINK_GONE, NULL);
        return false;
    }
    if (!resumes && !(s = session->output.main ?: stream_new_main(session))) {
        exchange_end(x, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
        return false;
    }

    dismiss_exchange(s, resumes);
    if (!resumes && cursor)
        drop_answered_requests(s);
    continue_stream(s, x, resumes ? cursor->position : s->sent, cursor && !resumes);
    session_touch(session);
    session_note_change(session, false);
    send_held_notifications(&session->output);
    session->set->ops->listening_changed(session->owner);
    return true;
}
