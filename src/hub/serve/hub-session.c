#include <errno.h>

#include "hub/serve/serve-private.h"
#include "hub/views/view-sync.h"
#include "lib/base/clock.h"
#include "lib/base/strv.h"

/* With more than this unread by a client, its members get no more credit. */
#define BACKLOG_MAX MIB

/* When memory is needed, a client that has read nothing for this long is dropped. */
#define SLOW_CLIENT_TIMEOUT SECOND

static HubSession *session_of(ViewWatcher *w) {
    return CONTAINER_OF(w, HubSession, watcher);
}

static void on_lists_changed(ViewWatcher *w, unsigned lists) {
    Session *session = session_of(w)->session;

    LISTS_FOREACH(kind, session_info(session)->is_initialized ? lists : 0) {
        AUTO_BUFFER Buffer text = {0};

        list_write_change(&text, kind, SLICE_NONE);

        Rope notification = rope_of(buffer_slice(&text), NULL);
        if (!text.failed)
            session_notify_once(session, kind, &notification);
    }
}

static void on_message(ViewWatcher *w, MemberState *state, const Message *m) {
    from_member_pass(session_of(w), state, NULL, m);
}

static void on_sessions_changed(ViewWatcher *w) {
    session_note_change(session_of(w)->session, false);
}

/* Does not free the Session. */
static void hub_session_free(void *hub_session) {
    HubSession *s = hub_session;
    Hub *hub = s->named_hub->hub;

    list_remove(&s->watcher.node);
    view_release(&s->view, !hub->stopping || !session_is_revivable(s->session));
    s->named_hub->n_sessions[session_is_stateless(s->session)]--;
    list_remove(&s->node);
    list_remove(&s->behind_node);
    strv_clear(&s->members);
    free(s->param_headers);
    free(s);
}

/* Returns NULL if out of memory. */
static HubSession *hub_session_make(NamedHub *named_hub, Session *session, const Caller *caller,
                                    Slice capabilities) {
    static const ViewWatcherOps ops = {on_lists_changed, .message = on_message,
                                       .sessions_changed = on_sessions_changed};
    bool is_stateless = session_is_stateless(session);
    Hub *hub = named_hub->hub;
    AUTO_FREE HubSession *s = malloc(sizeof *s);
    View *v = !s ? NULL
              : is_stateless
                  ? view_get_shared(&hub->views, &named_hub->config, caller, capabilities)
                  : view_new(&hub->views, &named_hub->config);

    if (!v)
        return NULL;
    *s = (HubSession){
        .named_hub = named_hub, .serial = ++hub->last_serial, .session = session, .view = v};
    flow_init(&s->flow);
    list_init(&s->calls);
    list_init(&s->behind_node);
    list_init(&s->watcher.node);
    list_init(&s->node);
    list_append(&hub->sessions, &s->node);
    named_hub->n_sessions[is_stateless]++;
    session_set_owner(session, s);
    if (!is_stateless) {
        v->flow = &s->flow;
        view_watch(v, &s->watcher, &ops);
    }
    return TAKE_PTR(s);
}

int hub_session_new(NamedHub *named_hub, Session *session, const Caller *caller, Slice capabilities,
                    HubSession **s) {
    if ((*s = hub_session_make(named_hub, session, caller, capabilities)))
        return 0;
    session_discard(session);
    return -ENOMEM;
}

int hub_session_restore(NamedHub *named_hub, Session *session, SessionRecord *record) {
    AUTO_FREE char *handshake = slice_dup(record->handshake);
    HubSession *s = handshake ? hub_session_make(named_hub, session, NULL, SLICE_NONE) : NULL;

    if (!s)
        return -ENOMEM;
    if (*handshake) {
        free(s->view->handshake);
        s->view->handshake = TAKE_PTR(handshake);
    }
    s->view->log_level = record->log_level;
    view_restore(s->view, record->members);
    return 0;
}

static void abort_calls(HubSession *s, const char *message) {
    for (HubCall *call; (call = LIST_FIRST(&s->calls, HubCall, node));)
        hub_call_abort(call, message);
}

void hub_session_end(HubSession *s, const CloseReason *reason) {
    if (session_is_stateless(s->session))
        abort_calls(s, reason->message);
    else
        session_end(s->session, reason);
}

static void describe(void *hub_session, SessionRecord *record) {
    HubSession *s = hub_session;
    const View *v = s->view;

    strv_clear(&s->members);
    for (size_t i = 0; i < v->n_states; i++)
        if (v->states[i] && v->states[i]->session.state == SESSION_OPEN)
            strv_push(&s->members, slice_of(v->states[i]->member->entry.name));
    record->members = s->members;
    record->handshake = slice_of(v->handshake);
    record->log_level = v->log_level;
}

static void on_backlog(void *hub_session) {
    HubSession *s = hub_session;
    size_t unread = session_backlog(s->session)->total;

    if (unread == 0) {
        list_remove(&s->behind_node);
    } else if (!list_linked(&s->behind_node)) {
        s->behind_since = clock_now();
        list_append(&s->named_hub->hub->behind, &s->behind_node);
    }
    /* One large reply that is read slowly does not hold up the session's other calls. */
    flow_set_blocked(&s->flow,
                     session_backlog(s->session)->growing > BACKLOG_MAX ||
                         unread > MAX(s->named_hub->hub->shared.max_message_size, BACKLOG_MAX));
}

void hub_drop_slow_client(Hub *hub) {
    Backlog *worst = NULL;

    LIST_FOREACH(HubSession, s, &hub->behind, behind_node) {
        Backlog *backlog = session_backlog(s->session);

        if (clock_now() - MAX(s->behind_since, backlog->last_read) >= SLOW_CLIENT_TIMEOUT &&
            backlog->total > (worst ? worst->total : BACKLOG_MAX))
            worst = backlog;
    }
    if (!worst)
        return;
    log_limited("a client is dropped: it is %zu bytes behind, and the room is needed",
                worst->total);
    backlog_drop_largest(worst, "Connection closed: the client did not read its messages in time");
}

static void on_listening_changed(void *hub_session) {
    HubSession *s = hub_session;

    view_set_listening(s->view, session_is_listening(s->session));
}

static void on_hung_up(void *hub_session) {
    HubSession *s = hub_session;

    if (session_is_stateless(s->session))
        LIST_FOREACH(HubCall, call, &s->calls, node)
            hub_call_cancel(call, NULL);
}

static void on_request_lost(void *call, const CloseReason *reason) {
    (reason->has_client_left ? hub_call_fail : hub_call_abort)(call, reason->message);
}

static void on_closing(void *hub_session, const CloseReason *reason) {
    ((HubSession *)hub_session)->view->is_killed = reason && reason->is_kill;
    if (reason)
        abort_calls(hub_session, reason->message);
}

const SessionOps hub_session_ops = {
    .describe = describe,
    .backlog_changed = on_backlog,
    .listening_changed = on_listening_changed,
    .hung_up = on_hung_up,
    .request_lost = on_request_lost,
    .closing = on_closing,
    .freed = hub_session_free,
};
