/*
 * The hub's admission. It checks only the hub's own `allow`, sessions and memory. All other checks
 * are left to the member's pool, which gets the caller's identity.
 */
#include "hub/serve/serve-private.h"
#include "hub/views/view-sync.h"
#include "lib/admission/admission.h"

#define SESSIONS_MAX 10000

typedef struct HubAdmission {
    Admission base;
    NamedHub *named_hub;
} HubAdmission;

static NamedHub *named_hub_of(Admission *a) {
    return CONTAINER_OF(a, HubAdmission, base)->named_hub;
}

static bool has_member_by_user(const NamedHub *named_hub, const Caller *caller) {
    LIST_FOREACH(HubMember, member, &named_hub->hub->member_table.all, node)
        if (member->entry.is_by_user && hub_offers_member(named_hub->config, member, caller))
            return true;
    return false;
}

static Verdict note_node(Admission *a) {
    a->target.is_by_user = a->head.any_node && has_member_by_user(named_hub_of(a), &a->caller);
    /* The member's pool decides whether a retry belongs on this node. */
    if (a->head.operation == LINK_STATELESS_POST) {
        Message m = envelope_message(a->body, 0);

        a->belongs_here = message_has(&m, FIELD_REQUEST_STATE);
    }
    return ADMITTED;
}

static Verdict check_load(Admission *a) {
    return a->session
               ? admission_check_load(a, &(Workload){.n_calls = session_count_pending(a->session)})
               : ADMITTED;
}

static Verdict note_caller(Admission *a) {
    HubSession *s = a->session ? session_owner(a->session) : NULL;
    Slice headers = a->open->param_headers;

    if (!s)
        return ADMITTED;
    if (!session_is_stateless(s->session))
        s->view->id = session_id(s->session);
    if ((headers.size == 0 || (s->param_headers = s->param_headers ?: slice_dup(headers))) &&
        view_note_caller(s->view, &a->caller, a->body || a->head.operation == LINK_SSE_GET) == 0)
        return ADMITTED;
    return REFUSED_NO_RESOURCES;
}

static SessionCounts count_sessions(Admission *a) {
    return (SessionCounts){named_hub_of(a)->n_sessions[admission_is_sessionless(a)]};
}

static bool is_callers(void *hub_session, void *caller) {
    return slice_equal(session_caller(((HubSession *)hub_session)->session).user,
                       ((Caller *)caller)->user);
}

static bool is_anyones(void *hub_session, void *caller) {
    return true;
}

/* Evicts the caller's own sessions first, so that opening thousands pushes out nobody else's. */
static bool evict_session(Admission *a, bool is_own) {
    HubSession *s = session_set_find_unused(a->target.sessions, is_callers, &a->caller)
                        ?: session_set_find_unused(a->target.sessions, is_anyones, NULL);

    if (s)
        session_end(
            s->session,
            &(CloseReason){.message =
                               "Connection closed: it was unused, and is forgotten to make room"});
    return s;
}

static Verdict begin_session(Admission *a, Transport transport) {
    Slice capabilities = SLICE_NONE;
    HubSession *s = NULL;
    Session *session;

    if (a->head.operation == LINK_STATELESS_POST) {
        Message m = envelope_message(a->body, 0);

        capabilities =
            m.kind == MESSAGE_REQUEST ? message_get(&m, FIELD_META_CAPABILITIES) : SLICE("{}");
    }
    if (session_new(a->target.sessions, transport, &a->caller, &session) < 0 ||
        hub_session_new(named_hub_of(a), session, &a->caller, capabilities, &s) < 0 || !s)
        return REFUSED_NO_RESOURCES;
    if (transport == TRANSPORT_STATELESS)
        s->head = a->head;
    a->session = session;
    return ADMITTED;
}

static void note_refused_call(Admission *a, CallLogEntry *entry) {
    named_hub_note_refused_call(named_hub_of(a), NULL, OUTCOME_REFUSED, *entry);
}

static void take_request(Admission *a, Post *post, const Message *request) {
    hub_take_request(session_owner(a->session), post, request);
}

static void take_message(Admission *a, const Message *m) {
    to_member_pass(session_owner(a->session), m);
}

static void open_stream(Admission *a, const EventCursor *last_seen) {
    session_resume(a->session, a->exchange, last_seen);
}

void hub_dispatch(Hub *hub, Exchange *x, const LinkOpen *open, const Envelope *body) {
    static const AdmissionOps ops = {count_sessions,    evict_session, begin_session,
                                     note_refused_call, NULL,          take_request,
                                     take_message,      open_stream};
    static const AdmissionStep steps[] = {
        admission_check_caller,  admission_check_body, note_node,   admission_find_session,
        admission_begin_session, check_load,           note_caller, NULL};
    HubAdmission h = {admission_of(exchange_head(x), open, body),
                      hub_find_named(hub, open->server)};
    const HubConfig *config = h.named_hub ? h.named_hub->config : NULL;
    Admission *a = &h.base;

    a->ops = &ops;
    a->exchange = x;
    if (config)
        a->target = (AdmissionTarget){.log = &h.named_hub->log,
                                      .sessions = h.named_hub->set,
                                      .allow = config->allow,
                                      .only_allowed = config->only_allowed,
                                      .takes_sessionless = true,
                                      .max_sessions = SESSIONS_MAX};
    a->target.shared = &hub->shared;
    a->target.is_hub = true;
    /* A response or a cancellation may be what the calls in flight need in order to end. */
    a->target.is_stopping = hub->stopping && (!body || a->n_requests > 0);

    if (!admission_run(a, steps))
        return;
    if (a->head.operation == LINK_HEALTH)
        exchange_end(x, LINK_DONE, NULL);
    else
        admission_serve(a);
}
