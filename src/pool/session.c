#include "pool/session.h"

#include <errno.h>
#include <stdio.h>

#include "base/strv.h"
#include "pool/ask.h"
#include "pool/call.h"
#include "pool/group.h"
#include "pool/record.h"
#include "pool/server.h"
#include "pool/stall.h"
#include "pool/subscriptions.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/revision.h"

#define HELD_MAX (16 * KIB)

static void copy_text(char *field, size_t capacity, Slice text) {
    text = slice_head(text, capacity - 1);
    slice_copy_to(field, text);
    field[text.size] = '\0';
}

int session_note_caller(Session *session, const Caller *caller) {
    copy_text(session->address, sizeof session->address, caller->address);
    if (caller->claims.size == 0)
        free(TAKE_PTR(session->claims));
    if (caller->claims.size == 0 || slice_equal(caller->claims, slice_of(session->claims)))
        return 0;
    free(session->claims);
    return (session->claims = slice_dup(caller->claims)) ? 0 : -ENOMEM;
}

static void session_deallocate(Session **session) {
    Session *s = TAKE_PTR(*session);

    if (!s)
        return;
    account_unref(&s->account);
    free(s->claims);
    free(s->param_headers);
    free(s);
}

static Session *session_allocate(Server *server, Transport transport, const Caller *caller) {
    /* Not calloc(), which passes malloc()'s cache by. */
    Session *s = malloc(sizeof *s + caller->user.size + 1);

    if (!s)
        return NULL;
    *s = (Session){.server = server, .transport = transport};
    copy_text(s->user, caller->user.size + 1, caller->user);
    if (!(s->account = account_get(server, caller->user)) || session_note_caller(s, caller) < 0) {
        session_deallocate(&s);
        return NULL;
    }

    List *lists[] = {&s->server_node,
                     &s->group_node,
                     &s->subscriber_node,
                     &s->archived.node,
                     &s->calls,
                     &s->tasks,
                     &s->asks,
                     &s->streams,
                     &s->replay.events.items,
                     &s->replay.stubs.items,
                     &s->behind_node};
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        list_init(lists[i]);
    timer_init(&s->timer);
    backlog_init(&s->backlog, stall_on_backlog);
    return s;
}

Session *session_new_stateless(Group *g, const Caller *caller, Slice param_headers) {
    CLEANUP(session_deallocate)
    Session *s = session_allocate(g->server, TRANSPORT_STATELESS, caller);

    if (!s || (param_headers.size > 0 && !(s->param_headers = slice_dup(param_headers))))
        return NULL;
    group_add(g, s);
    g->server->n_stateless++;
    s->account->n_stateless++;
    return TAKE_PTR(s);
}

static int session_make(Server *server, Transport transport, const Caller *caller,
                        const SessionId *id, Session **session) {
    CLEANUP(session_deallocate) Session *s = session_allocate(server, transport, caller);
    int r = s ? group_join(s, NULL) : -ENOMEM;

    if (r < 0)
        return r;
    s->id = *id;
    s->began = s->last_used = clock_now();
    list_append(&server->sessions, &s->server_node);
    table_insert(&server->pool->sessions, &s->entry, session_id_key(id));
    server->n_sessions++;
    s->account->n_sessions++;
    *session = TAKE_PTR(s);
    return 0;
}

static Session *find_by_prefix(Pool *pool, const SessionId *id) {
    return TABLE_FIND(&pool->sessions, session_id_key(id), Session, entry);
}

int session_new(Server *server, Transport transport, const Caller *caller, Session **session) {
    SessionIdText text;
    SessionId id;
    int r;

    while ((r = session_id_generate(&id, server->pool->terms.node.text)) == 0 &&
           find_by_prefix(server->pool, &id))
        continue;
    if (r < 0 || (r = session_make(server, transport, caller, &id, session)) < 0)
        return r;

    (*session)->id_is_whole = true;
    (*session)->digest = digest_of(session_id_format(&id, &text));
    record_session(*session, "begins, from ", (*session)->address);
    return 0;
}

int session_restore(Server *server, const SessionId *prefix, SessionRecord *r, Session **session) {
    AUTO_FREE char *handshake = r->handshake.size > 0 ? slice_dup(r->handshake) : NULL;
    Session *s;

    if (r->handshake.size > 0 && !handshake)
        return -ENOMEM;

    int error = session_make(server, r->is_sse ? TRANSPORT_SSE : TRANSPORT_STREAMABLE,
                             &(Caller){.user = r->user, .address = r->address}, prefix, &s);
    if (error < 0)
        return error;
    s->digest = r->digest;
    s->founded = true;
    s->handshake = TAKE_PTR(handshake);
    s->log_level = r->log_level;
    s->subscriptions = TAKE_PTR(r->subscriptions);
    s->state = r->has_state ? STATE_LOST : STATE_NONE;
    /* A late answer to a request from before must not fit a new one. */
    s->last_ask = 1000000 + server->pool->last_stream % 1000000000;
    copy_text(s->version, sizeof s->version, r->revision);
    copy_text(s->client, sizeof s->client, r->client);
    subscriptions_join(s);
    *session = s;
    return 0;
}

void session_await(Session *session, usec_t unused_for) {
    if (session->transport == TRANSPORT_SSE)
        session_touch(session);
    else
        timer_start_aged(&session->timer, &session->server->session_timers, unused_for);
}

Session *session_find(Server *server, Slice text, Slice user) {
    SessionId id;
    Session *s = session_id_parse(text, &id) ? find_by_prefix(server->pool, &id) : NULL;

    if (!s || s->server != server || !slice_is(user, s->user))
        return NULL;
    if (s->id_is_whole)
        return session_id_equal(&s->id, &id) ? s : NULL;

    Digest digest = digest_of(text);
    if (!digest_equal(&digest, &s->digest))
        return NULL;
    s->id = id;
    s->id_is_whole = true;
    return s;
}

static void session_close(Session *session, const Ending *ending) {
    Pool *pool = session->server->pool;

    backlog_hand_over(&session->backlog, &pool->leftovers);
    for (Call *call; (call = LIST_FIRST(&session->calls, Call, node));)
        call_abort(call, ending, group_is_shared(session->group));
    LIST_FOREACH(Call, task, &session->tasks, node)
        call_forget_task(task);
    ask_refuse_all(session, group_is_shared(session->group) ? "its session has ended" : NULL);
    if (session_is_listening(session))
        session->last_used = clock_now();
    LIST_FOREACH(Stream, stream, &session->streams, node)
        stream_free(stream);
    session->main = NULL;
    pool_trim_leftovers(pool);
}

static void session_free(Session *session) {
    group_leave(session);
    if (session_is_stateless(session)) {
        session->server->n_stateless--;
        session->account->n_stateless--;
    } else {
        session->server->n_sessions--;
        session->account->n_sessions--;
        table_remove(&session->server->pool->sessions, &session->entry);
    }
    list_remove(&session->server_node);
    timer_stop(&session->timer);
    buffer_clear(&session->held);
    strv_clear(&session->subscriptions);
    free(session->handshake);
    session_deallocate(&session);
}

void session_collect_spent(Task *task) {
    Pool *pool = CONTAINER_OF(task, Pool, collect);

    for (Session *s; (s = LIST_FIRST(&pool->spent, Session, server_node));) {
        list_remove(&s->server_node);
        ask_refuse_all(s, "its call has ended");
        /* It stays for a client that is still reading, so that this counts as a stall. */
        if (s->backlog.total > 0 && !pool->stopping)
            continue;
        session_close(s, NULL);
        session_free(s);
    }
}

void session_end(Session *session, const Ending *ending) {
    Slice cause = slice_of(ending->message);

    session->founded = false;
    session_close(session, ending);
    slice_eat(&cause, SLICE("Connection closed: "));
    record_session(session, "ends: ", cause.data);
    archive_forget(session);
    session_free(session);
}

void session_suspend(Session *session, const Ending *ending) {
    if (!session_is_revivable(session)) {
        session_end(session, ending);
        return;
    }
    session_close(session, ending);
    archive_keep(session);
    session_free(session);
}

void session_retire(Session *session, const char *cause) {
    session->retirement = cause;
    archive_note_change(session);
    /* Its client would get a session that is over. */
    if (!session->founded)
        session_end(session, &(Ending){.message = cause, .at_limit = true});
    else if (session->n_calls == 0)
        session_on_retired(&session->timer);
    else if (session->server->unlisted)
        ask_refuse_all(session, ASK_UNREACHABLE);
}

void session_on_retired(Timer *timer) {
    Session *session = CONTAINER_OF(timer, Session, timer);

    session_end(session, &(Ending){.message = session->retirement});
}

bool session_forget_one(Server *server, const Account *account, bool own) {
    LIST_FOREACH(Session, session, &server->session_timers.timers, timer.node)
        if ((own || group_is_shared(session->group) || !session->group->backend) &&
            (session->account == account ||
             (!own && session->account->n_sessions > account->n_sessions))) {
            session_end(session, &(Ending){.message = "Connection closed: it was unused, and is "
                                                      "forgotten to make room (maxSessions)"});
            return true;
        }
    return false;
}

bool session_is_revivable(const Session *session) {
    return session->founded && !session->unreplayable && !session->retirement &&
           session->server->config->revive != REVIVE_NEVER;
}

bool session_takes_priming(const Session *session) {
    return session->transport == TRANSPORT_STREAMABLE &&
           strcmp(session->version, REVISION_PRIMING) >= 0;
}

void session_found(Session *session, Slice version) {
    char storage[sizeof session->version - 1];

    copy_text(session->version, sizeof session->version,
              json_string_content(version, storage, sizeof storage));
    session->founded = true;
    archive_note_change(session);
}

void session_set_log_level(Session *session, LogLevel level) {
    session->log_level = level;
    archive_note_change(session);
}

void session_set_state(Session *session, SessionState state) {
    SessionState old = session->state;

    session->state = state;
    if (old == STATE_NONE && state != STATE_NONE)
        archive_note_state(session);
    else if (old != STATE_NONE && state == STATE_NONE)
        archive_note_change(session);
}

void session_touch(Session *session) {
    Server *server = session->server;
    bool is_away = session->transport == TRANSPORT_SSE && !session_is_listening(session);

    if (session_is_stateless(session)) {
        if (session->n_calls == 0) {
            list_append(&server->pool->spent, &session->server_node);
            task_run_this_turn(&server->pool->collect);
        }
        return;
    }

    session->last_used = clock_now();
    archive_note_use(session);
    if (session->retirement && session->n_calls == 0)
        timer_start(&session->timer, &server->pool->retired_sessions);
    else if (is_away && !timer_running(&session->timer))
        timer_start(&session->timer, &server->reconnect_timers);
    else if (is_away)
        return;
    else if (session_is_listening(session) || session->n_calls > 0)
        timer_stop(&session->timer);
    else
        timer_start(&session->timer, &server->session_timers);
}

void session_on_timeout(Timer *timer) {
    session_end(
        CONTAINER_OF(timer, Session, timer),
        &(Ending){.message = "Connection closed: the session was not used (sessionTimeout)"});
}

void session_on_not_back(Timer *timer) {
    session_end(CONTAINER_OF(timer, Session, timer),
                &(Ending){.message = "Connection closed: the stream has ended"});
}

void session_announce(Session *session, Exchange *x) {
    SessionIdText storage;

    exchange_tell(x, LINK_SESSION, 0, session_id_format(&session->id, &storage));
}

void session_note_stream(Session *session) {
    session_touch(session);
    archive_note_change(session);
    if (!session->main)
        return;
    for (Slice rest = buffer_slice(&session->held), line; slice_split(&rest, '\n', &line);) {
        Rope message = rope_of(line, NULL);

        stream_send(session->main, &message);
    }
    buffer_clear(&session->held);
}

/* Where there is a session, a hang-up is no cancellation: the calls run on. */
void session_note_hang_up(Session *session, Stream *stream) {
    const Backend *b = session->group->backend;

    if (session_is_stateless(session)) {
        LIST_FOREACH(Call, call, &session->calls, node)
            call_cancel(call, NULL);
    } else if (stream == session->main) {
        session_touch(session);
        archive_note_change(session);
    } else if (!session->founded && stream->number == 0 && b &&
               b->process->state == PROCESS_QUEUED) {
        /* A start that is under way goes on, since it may be a download that the next try needs. */
        session_end(session, &(Ending){.message = "Connection closed: the client has gone"});
    }
}

/* The oldest, so that the messages of one call stay on one stream, in order. */
static Stream *session_call_stream(const Session *session, bool live) {
    LIST_FOREACH(Call, call, &session->calls, node)
        if (live ? stream_is_live(call->stream) : stream_takes_news(call->stream))
            return call->stream;
    return NULL;
}

Stream *session_choose_stream(const Session *session, Affinity affinity, bool live) {
    Stream *main = live && !session_is_listening(session) ? NULL : session->main;

    if (affinity == AFFINITY_SESSION && main)
        return main;
    return session_call_stream(session, true)
               ?: (live ? NULL : session_call_stream(session, false)) ?: main;
}

void session_notify(Session *session, Affinity affinity, const Rope *message) {
    Stream *stream = session_choose_stream(session, affinity, false);

    if (stream) {
        stream_send(stream, message);
    } else if (!session_is_stateless(session) && session->held.size + message->size < HELD_MAX) {
        rope_write(&session->held, message);
        buffer_append_char(&session->held, '\n');
    }
}
