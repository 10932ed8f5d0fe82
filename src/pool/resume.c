#include "pool/resume.h"

#include "pool/ask.h"
#include "pool/call.h"
#include "pool/record.h"
#include "pool/server.h"
#include "protocol/mcp/jsonrpc.h"

#define CALL_LOST \
    "Connection closed: messages of this call were lost while the stream was broken, since the " \
    "relay keeps only so much (replaySize). The call may have run"

/* All that can be said where no call is concerned. */
#define NEWS_LOST SESSION_WARNING("Messages may have been lost while the stream was broken")

static Stream *find_stream(Session *session, uint64_t number) {
    LIST_FOREACH(Stream, s, &session->streams, node)
        if (s->number == number && number != 0)
            return s;
    return NULL;
}

/* What the old exchange has yet to send is sent again if the new one resumes. */
static void dismiss_exchange(Stream *s, bool resumes) {
    Pool *pool = s->session->server->pool;

    if (!s->exchange)
        return;
    if (resumes)
        exchange_clear_backlog(s->exchange);
    exchange_charge_to(s->exchange, &pool->leftovers);
    exchange_end(TAKE_PTR(s->exchange), LINK_MOVED, NULL);
    pool_trim_leftovers(pool);
}

/* The front has answered with errors all the calls that it knew of. */
static void drop_paid_calls(Stream *s) {
    uint32_t last = s->session->last_owed;

    LIST_FOREACH(Call, call, &s->session->calls, node)
        if (call->stream == s && call->serial <= last)
            call_disown(call);
    LIST_FOREACH(Event, event, &s->events, stream_node)
        if (event->serial != 0 && event->serial <= last)
            event_free(event);
}

/* Which calls the lost messages were about is not known. Stream and session stay. */
static void fail_calls(Stream *s, uint64_t after) {
    LIST_FOREACH(Event, event, &s->events, stream_node)
        if (event->position > after && event->serial != 0)
            event_drop_text(event);
    LIST_FOREACH(Call, call, &s->session->calls, node)
        if (call->stream == s && call->method != METHOD_INITIALIZE)
            call_abort(call, &(Ending){.message = CALL_LOST}, true);
}

static void tell_debts(Stream *s, uint64_t after) {
    LIST_FOREACH(Event, event, &s->events, stream_node)
        if (event->position > after && event->serial != 0)
            stream_tell(s, LINK_PENDING, event->serial, event->id);
    LIST_FOREACH(Call, call, &s->session->calls, node)
        if (call->stream == s)
            stream_tell(s, LINK_PENDING, call->serial, call->id);
    s->session->last_owed = s->session->last_ticket;
}

static void send_events(Stream *s, uint64_t after) {
    LIST_FOREACH(Event, event, &s->events, stream_node) {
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

static void go_on(Stream *s, Exchange *x, uint64_t after, bool unknown_past) {
    Session *session = s->session;
    bool gap = after < s->lost;
    Rope notice = rope_of(SLICE(NEWS_LOST), NULL);

    stream_hold(s);
    if (gap && s->failed < s->lost) {
        s->failed = s->lost;
        record_session(session, "has lost messages while a stream was broken", " (replaySize)");
        fail_calls(s, after);
    }

    stream_take_exchange(s, x);
    tell_debts(s, after);
    /* The "endpoint" event needs its id, and any other stream must be open for one. */
    if (session->transport == TRANSPORT_SSE)
        stream_mark(s, after, false);
    session_announce(session, x);
    if (session->transport != TRANSPORT_SSE)
        stream_mark(s, after, true);
    if ((gap || unknown_past) && s == session->main) {
        /* It has no place of its own, so it gets the one that the client is at. */
        stream_mark(s, after - 1, false);
        exchange_send(x, 0, &notice);
    }
    send_events(s, after);
    stream_release(s);
}

void resume_stream(Session *session, Exchange *x, const EventPlace *place) {
    Stream *s = place ? find_stream(session, place->stream) : NULL;
    bool resumes = s && place->position <= s->position;

    if (resumes ? s->holds == 0 && place->position == s->position
                : place && stream_number_is_for_calls(place->stream)) {
        exchange_end(x, LINK_GONE, NULL);
        return;
    }
    if (!resumes && !(s = session->main ?: stream_new_main(session))) {
        exchange_end(x, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
        return;
    }

    dismiss_exchange(s, resumes);
    if (!resumes && place)
        drop_paid_calls(s);
    go_on(s, x, resumes ? place->position : s->sent, place && !resumes);
    session_note_stream(session);
    ask_deliver_held(session);
}
