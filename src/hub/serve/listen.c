/*
 * subscriptions/listen: opens a listen on each member that the filter applies to. If a member's
 * listen ends, it is reopened, and the client's listen stays open.
 */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "lib/era/listen-filter.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

#define SUBJECTS_MAX 1024

/* What a filter can name besides the lists. */
typedef enum ListenSubject { SUBJECT_URIS, SUBJECT_TASKS, SUBJECTS } ListenSubject;

static const char *const subject_keys[SUBJECTS] = {"resourceSubscriptions", "taskIds"};

typedef struct HubListen HubListen;

/* The listen on one member. */
typedef struct Branch {
    HubListen *listen;
    List node;
    MemberState *state;
    MemberRequest request;
    Buffer own[SUBJECTS];   /* in the member's form, comma-separated */
    Buffer given[SUBJECTS]; /* the same in the client's form */
    bool has_plain_uri;
    bool is_acknowledged, has_ended;
    bool grants[SUBJECTS];
} Branch;

struct HubListen {
    HubCall call;
    ViewWatcher watcher;
    List branches;
    unsigned lists;
    bool is_routed, is_acknowledged;
    Alarm deadline;
};

static Slice id_of(const HubListen *l) {
    return message_get(hub_call_request(&l->call), FIELD_ID);
}

static void notify(HubListen *l, const Buffer *text) {
    Rope notification = rope_of(buffer_slice(text), NULL);

    if (!text->failed)
        pending_notify(l->call.pending, &notification);
}

static void write_subject(Buffer *members, ListenSubject subject, const Buffer *items) {
    if (items->size > 0)
        jwrite_append(members, J_ARRAY(subject_keys[subject], J_BUFFER(NULL, items)));
}

static void acknowledge(HubListen *l) {
    AUTO_BUFFER Buffer members = {0}, text = {0};

    listen_write_filter(&members, l->lists, NULL);
    for (ListenSubject subject = 0; subject < SUBJECTS; subject++) {
        AUTO_BUFFER Buffer granted = {0};

        /* A member that has not answered in time is assumed to grant them. */
        LIST_FOREACH(Branch, b, &l->branches, node)
            if (b->is_acknowledged ? b->grants[subject] : !b->has_ended)
                jwrite_append(&granted, J_BUFFER(NULL, &b->given[subject]));
        write_subject(&members, subject, &granted);
    }
    listen_write_acknowledgement_of(&text, id_of(l), &members);
    l->is_acknowledged = true;
    alarm_cancel(&l->deadline);
    notify(l, &text);
}

static bool names_subjects(const Branch *b) {
    return b->own[SUBJECT_URIS].size + b->own[SUBJECT_TASKS].size > 0;
}

/*
 * Waits for the members with URIs or tasks, so that no update after the acknowledgement is missed.
 * Members that only report list changes are not waited for.
 */
static void acknowledge_if_due(HubListen *l) {
    LIST_FOREACH(Branch, b, &l->branches, node)
        if (names_subjects(b) && !b->is_acknowledged && !b->has_ended)
            return;
    if (!l->is_acknowledged)
        acknowledge(l);
}

static void on_deadline(Alarm *alarm) {
    acknowledge(CONTAINER_OF(alarm, HubListen, deadline));
}

static void on_lists_changed(ViewWatcher *w, unsigned lists) {
    HubListen *l = CONTAINER_OF(w, HubListen, watcher);

    LISTS_FOREACH(kind, lists & l->lists) {
        AUTO_BUFFER Buffer text = {0};

        if (!l->is_acknowledged)
            acknowledge(l);
        list_write_change(&text, kind, id_of(l));
        notify(l, &text);
    }
}

static void branch_on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Branch *b = CONTAINER_OF(r, Branch, request);

    b->has_ended = true;
    view_retry_later(b->state->view);
    acknowledge_if_due(b->listen);
}

static void branch_take_acknowledgement(Branch *b, const Message *m) {
    Slice filter = message_get(m, FIELD_NOTIFICATIONS);
    bool was_away = b->has_ended;

    for (ListenSubject subject = 0; subject < SUBJECTS; subject++)
        b->grants[subject] = jtext_items(jtext_find(filter, subject_keys[subject])).size > 0;
    b->is_acknowledged = true;
    b->has_ended = false;
    acknowledge_if_due(b->listen);
    if (was_away)
        on_lists_changed(&b->listen->watcher, listen_lists_asked_for(filter));
}

static UriForm form_of_update(const Branch *b, const Message *m) {
    Slice uri = message_get(m, FIELD_URI), given = buffer_slice(&b->given[SUBJECT_URIS]);

    return b->has_plain_uri && uri.data && memmem(given.data, given.size, uri.data, uri.size)
               ? URI_PLAIN
               : URI_TAGGED;
}

static void branch_on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Branch *b = CONTAINER_OF(r, Branch, request);
    CLEANUP(blob_unref) Blob *copy = NULL;
    HubListen *l = b->listen;
    Rope marked;

    if (is_reply) {
        branch_on_ended(r, LINK_DONE, NULL);
    } else if (m->method == METHOD_ACKNOWLEDGED) {
        branch_take_acknowledgement(b, m);
    } else if (m->method == METHOD_LIST_CHANGED) {
        b->state->current &= ~lists_changed_by(m);
        on_lists_changed(&l->watcher, lists_changed_by(m));
    } else if (m->kind == MESSAGE_NOTIFICATION &&
               tagging_mark_message(&b->state->member->naming, m, form_of_update(b, m), &copy,
                                    &marked)) {
        if (!l->is_acknowledged)
            acknowledge(l);
        pending_notify(l->call.pending, &marked);
    }
}

static void branch_open(Branch *b) {
    static const MemberRequestOps ops = {branch_on_message, branch_on_ended};
    const Message *m = hub_call_request(&b->listen->call);
    AUTO_BUFFER Buffer members = {0}, filter = {0}, headers = {0};

    listen_write_filter(&members, b->listen->lists, NULL);
    for (ListenSubject subject = 0; subject < SUBJECTS; subject++)
        write_subject(&members, subject, &b->own[subject]);
    jwrite_to(&filter, J_OBJECT(NULL, J_BUFFER(NULL, &members)));

    RopeEdit edit = message_replace(m, FIELD_NOTIFICATIONS, buffer_slice(&filter));
    Rope body = message_edited(m, &edit, 1);
    MemberRequestSpec spec = {LINK_STATELESS_POST, LINK_CAN_STREAM | LINK_ANY_PROFILE,
                              .body = &body};
    member_state_prepare(b->state, &spec, &headers);
    if (filter.failed || member_readiness(b->state->member) != MEMBER_READY) {
        b->has_ended = true;
        view_retry_later(b->state->view);
    } else
        member_request_open(&b->request, &ops, b->state->member, &b->listen->call.s->flow, &spec);
}

/* Finds or creates the branch. Returns NULL if out of memory. */
static Branch *branch_for(HubListen *l, MemberState *state) {
    Branch *b;

    LIST_FOREACH(Branch, known, &l->branches, node)
        if (known->state == state)
            return known;
    if (!(b = calloc(1, sizeof *b)))
        return NULL;
    b->listen = l;
    b->state = state;
    list_init(&b->node);
    list_append(&l->branches, &b->node);
    return b;
}

static void free_branches(HubListen *l) {
    LIST_FOREACH(Branch, b, &l->branches, node) {
        member_request_close(&b->request, false);
        for (ListenSubject subject = 0; subject < SUBJECTS; subject++) {
            buffer_clear(&b->own[subject]);
            buffer_clear(&b->given[subject]);
        }
        list_remove(&b->node);
        free(b);
    }
}

static void open_branches(ViewWatcher *w) {
    HubListen *l = CONTAINER_OF(w, HubListen, watcher);

    MEMBER_STATES_FOREACH(state, hub_call_view(&l->call))
        if (l->lists != 0)
            branch_for(l, state);
    LIST_FOREACH(Branch, b, &l->branches, node)
        if (!b->state->is_included)
            member_request_close(&b->request, false);
        else if (!member_request_is_open(&b->request))
            branch_open(b);
}

/*
 * Values that no member has are omitted, as the acknowledgement then shows. Returns ROUTED_NOWHERE
 * if there are too many values, or one is too long.
 */
static Routing route_subject(HubListen *l, ListenSubject subject, Slice values) {
    size_t n = 0;

    for (Slice rest = jtext_items(values), value; (value = jtext_take_token(&rest)).data;) {
        CLEANUP(target_clear) RouteTarget target = {0};

        if (++n > SUBJECTS_MAX || value.size > RULED_URI_MAX)
            return ROUTED_NOWHERE;

        Routing routing = subject == SUBJECT_URIS ? route_uri(&l->call, value, &target)
                                                  : route_task(&l->call, value, &target);
        Branch *b = routing == ROUTED ? branch_for(l, target.state) : NULL;
        if (routing == ROUTING_WAITS)
            return routing;
        if (!b)
            continue;
        jwrite_append(&b->own[subject], J_BUFFER(NULL, &target.own));
        jwrite_append(&b->given[subject], J_RAW(NULL, value));
        b->has_plain_uri |= subject == SUBJECT_URIS && target.form == URI_PLAIN;
    }
    return ROUTED;
}

static void listen_advance(HubCall *call) {
    static const ViewWatcherOps ops = {on_lists_changed, .recheck = open_branches};
    HubListen *l = CONTAINER_OF(call, HubListen, call);
    Slice filter = message_get(hub_call_request(call), FIELD_NOTIFICATIONS);
    const HubConfig *config = call->s->named_hub->config;
    Routing routing = ROUTED;

    if (l->branches.next)
        free_branches(l);
    list_init(&l->branches);
    for (ListenSubject subject = 0; routing == ROUTED && subject < SUBJECTS; subject++)
        routing = route_subject(l, subject, jtext_find(filter, subject_keys[subject]));
    if (routing == ROUTED_NOWHERE)
        hub_call_refuse(call, JSONRPC_INVALID_PARAMS,
                        "Invalid params: a URI is too long, or there are too many");
    if (routing != ROUTED)
        return;
    if (alarm_init(&l->deadline, on_deadline) < 0) {
        hub_call_fail(call, NO_MEMORY);
        return;
    }

    l->lists =
        listen_lists_asked_for(filter) & ~(config && config->search ? LIST_BIT(LIST_TOOLS) : 0);
    l->is_routed = true;
    alarm_set(&l->deadline, FETCH_FULL_WAIT);
    view_watch(hub_call_view(call), &l->watcher, &ops);
    open_branches(&l->watcher);
    acknowledge_if_due(l);
}

static void listen_clear(HubCall *call, bool is_aborted) {
    HubListen *l = CONTAINER_OF(call, HubListen, call);

    free_branches(l);
    alarm_clear(&l->deadline);
    if (l->is_routed)
        list_remove(&l->watcher.node);
}

const HubCallOps listen_ops = {sizeof(HubListen), listen_advance, listen_clear,
                               .is_long_lived = true};
