#include "pool/session.h"

#include <errno.h>

#include "pool/ask.h"
#include "pool/call.h"
#include "pool/record.h"
#include "pool/server.h"

#define HELD_MAX (16 * KIB)

/* Enough to keep a stream busy while the server is being woken. */
#define GROWING_MAX MIB

static size_t backlog_limit(const Session *session) {
    return MAX(session->server->pool->terms.max_message_size, GROWING_MAX);
}

/* One large reply that is read slowly does not hold up the session's other calls. */
static void session_on_backlog(Backlog *backlog) {
    Session *session = CONTAINER_OF(backlog, Session, backlog);

    if (session->backend && session->backend->process)
        process_pause(session->backend->process,
                      backlog->growing > GROWING_MAX || backlog->total > backlog_limit(session));
}

bool session_is_far_behind(const Session *session) {
    return session->backlog.total > 3 * backlog_limit(session);
}

void session_note_address(Session *session, Slice address) {
    address = slice_head(address, sizeof session->address - 1);
    slice_copy_to(session->address, address);
    session->address[address.size] = '\0';
}

int session_new(Server *server, Transport transport, Slice address, Session **session) {
    AUTO_FREE Session *s = calloc(1, sizeof *s);
    int r = s ? session_id_generate(&s->id) : -ENOMEM;

    if (r < 0)
        return r;

    s->server = server;
    s->transport = transport;
    list_init(&s->server_node);
    list_init(&s->calls);
    timer_init(&s->timer);
    backlog_init(&s->backlog, session_on_backlog);
    list_append(&server->sessions, &s->server_node);
    table_insert(&server->pool->sessions, &s->entry, s->id.half[0]);
    server->n_sessions++;
    s->began = s->last_used = clock_now();
    session_note_address(s, address);
    record_session(s, "begins, from ", s->address);
    *session = TAKE_PTR(s);
    return 0;
}

Session *session_find(Server *server, Slice text) {
    SessionId id;

    if (!session_id_parse(text, &id))
        return NULL;

    Session *s = TABLE_FIND(&server->pool->sessions, id.half[0], Session, entry);
    return s && s->id.half[1] == id.half[1] && s->server == server ? s : NULL;
}

void session_end(Session *session, const Ending *ending) {
    Pool *pool = session->server->pool;

    backlog_hand_over(&session->backlog, &pool->leftovers);
    for (Call *call; (call = LIST_FIRST(&session->calls, Call, node));)
        call_abort(call, ending);
    if (session->stream)
        exchange_end(session->stream, LINK_DONE, NULL);
    backend_free(&session->backend);
    pool_trim_leftovers(pool);

    Slice cause = slice_of(ending->message);
    slice_eat(&cause, SLICE("Connection closed: "));
    record_session(session, "ends: ", cause.data);

    session->server->n_sessions--;
    table_remove(&pool->sessions, &session->entry);
    list_remove(&session->server_node);
    timer_stop(&session->timer);
    buffer_clear(&session->held);
    free(session);
    pool_note_session_ended(pool);
}

void session_retire(Session *session, const char *cause) {
    session->retirement = cause;
    /* Its client would get a session that is over, and its start would hold up the next. */
    if (session->backend && !session->backend->process->has_worked)
        session_end(session, &(Ending){.message = cause, .at_limit = true});
    else if (session->n_calls == 0)
        session_on_retired(&session->timer);
    else if (session->server->unlisted)
        ask_refuse_all(session->backend, ASK_UNREACHABLE);
}

void session_on_retired(Timer *timer) {
    Session *session = CONTAINER_OF(timer, Session, timer);

    session_end(session, &(Ending){.message = session->retirement});
}

void session_touch(Session *session) {
    session->last_used = clock_now();
    if (session->retirement && session->n_calls == 0)
        timer_start(&session->timer, &session->server->pool->retired_sessions);
    else if (session->stream || session->n_calls > 0)
        timer_stop(&session->timer);
    else
        timer_start(&session->timer, &session->server->session_timers);
}

void session_on_timeout(Timer *timer) {
    Session *session = CONTAINER_OF(timer, Session, timer);

    session_end(
        session,
        &(Ending){.message = "Connection closed: the session was not used (sessionTimeout)"});
}

void session_announce(Session *session, Exchange *x) {
    SessionIdText storage;

    exchange_tell(x, LINK_SESSION, 0, session_id_format(&session->id, &storage));
}

static void session_on_stream_abandoned(Exchange *x) {
    Session *session = x->owner;

    session->stream = NULL;
    if (session->transport == TRANSPORT_SSE)
        session_end(session, &(Ending){.message = "Connection closed: the stream has ended"});
    else
        session_touch(session);
}

void session_attach_stream(Session *session, Exchange *x) {
    if (session->stream) {
        exchange_charge_to(session->stream, &session->server->pool->leftovers);
        exchange_end(session->stream, LINK_DONE, NULL);
        pool_trim_leftovers(session->server->pool);
    }
    session->stream = x;
    x->owner = session;
    x->abandoned = session_on_stream_abandoned;
    exchange_charge_to(x, &session->backlog);
    session_announce(session, x);
    session_touch(session);

    for (Slice rest = buffer_slice(&session->held), line; slice_split(&rest, '\n', &line);) {
        Rope message = rope_of(line, NULL);

        exchange_send(x, 0, &message);
    }
    buffer_clear(&session->held);
    if (session->backend)
        ask_deliver_held(session->backend);
}

/* The oldest, so that the messages of one call stay on one stream, in order. */
static Exchange *session_call_stream(const Session *session) {
    LIST_FOREACH(Call, call, &session->calls, node)
        if (call->post && call->post->can_stream)
            return call->post;
    return NULL;
}

bool session_deliver(Session *session, Affinity affinity, const Rope *message) {
    Exchange *x = affinity == AFFINITY_SESSION ? session->stream : NULL;

    x = x ?: session_call_stream(session) ?: session->stream;
    if (x)
        exchange_send(x, 0, message);
    return x;
}

void session_notify(Session *session, Affinity affinity, const Rope *message) {
    if (session_deliver(session, affinity, message) ||
        session->held.size + message->size >= HELD_MAX)
        return;
    rope_write(&session->held, message);
    buffer_append_char(&session->held, '\n');
}
