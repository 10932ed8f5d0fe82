#include "hub/views/view.h"

#include "lib/auth/user.h"
#include "lib/base/text.h"
#include "lib/contract/connect.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/* In rounds of Views.retries. */
#define RETRY_PAUSE_MAX 128

#define AWAITED_MAX 512

MemberState *view_next_member(const View *v, const MemberState *state) {
    const HubMember *m = state ? state->member : NULL;

    while ((m = LIST_NEXT(&v->views->member_table->all, m, HubMember, node)))
        if (m->index < v->n_states && v->states[m->index] && v->states[m->index]->is_included)
            return v->states[m->index];
    return NULL;
}

MemberState *view_find_member_by_tag(const View *v, const char *tag) {
    MemberState *near = NULL;

    MEMBER_STATES_FOREACH(state, v) {
        if (strcmp(state->member->naming.tag, tag) == 0)
            return state;
        if (!near && strcasecmp(state->member->naming.tag, tag) == 0)
            near = state;
    }
    return near;
}

Slice member_state_capabilities(const MemberState *state) {
    return jtext_find(member_state_init_result(state), "capabilities");
}

bool views_are_idle_enough(const Views *views) {
    return views->n_awaited < AWAITED_MAX && list_empty(&views->turns);
}

bool views_await_turn(Views *views, ViewWaiter *w) {
    if (w == views->turn_holder || views_are_idle_enough(views))
        return true;
    list_append(&views->turns, &w->node);
    task_run_next_turn(&views->next_turn);
    return false;
}

void views_on_next_turn(Task *task) {
    Views *views = CONTAINER_OF(task, Views, next_turn);

    for (ViewWaiter *w;
         views->n_awaited < AWAITED_MAX && (w = LIST_FIRST(&views->turns, ViewWaiter, node));) {
        list_remove(&w->node);
        views->turn_holder = w;
        w->wake(w);
        views->turn_holder = NULL;
    }
}

void waiter_init(ViewWaiter *w, void (*wake)(ViewWaiter *w)) {
    w->wake = wake;
    list_init(&w->node);
}

void view_wait(View *v, ViewWaiter *w) {
    list_append(&v->waiters, &w->node);
    list_append(&v->views->waiting, &v->waiting_node);
}

void view_wake(View *v) {
    if (list_linked(&v->waiting_node))
        task_run_this_turn(&v->wake);
}

void view_on_wake(Task *task) {
    View *v = CONTAINER_OF(task, View, wake);
    List waiters;

    list_remove(&v->waiting_node);
    list_take_all(&waiters, &v->waiters);
    for (ViewWaiter *w; (w = LIST_FIRST(&waiters, ViewWaiter, node));) {
        list_remove(&w->node);
        w->wake(w);
    }
}

void view_watch(View *v, ViewWatcher *w, const ViewWatcherOps *ops) {
    w->ops = ops;
    list_init(&w->node);
    list_append(&v->watchers, &w->node);
}

void view_notify_change(View *v, unsigned lists) {
    if (*v->config && (*v->config)->search)
        lists &= ~LIST_BIT(LIST_TOOLS);
    LIST_FOREACH(ViewWatcher, w, &v->watchers, node)
        w->ops->lists_changed(w, lists_to_announce(lists & LISTS_ALL));
}

void view_retry_later(View *v) {
    if (timer_running(&v->retry))
        return;
    v->retries_to_skip = MIN(1U << MIN(v->n_retries, 16), RETRY_PAUSE_MAX) - 1;
    v->n_retries++;
    timer_start(&v->retry, &v->views->retries);
}

/* Derived from the hub's session id, so it cannot be guessed, and need not be stored. */
static Slice member_session_id(MemberState *state) {
    SessionIdText *id = &state->session.id;
    const SessionId *own = state->view->id;

    if (!*id->text && own) {
        Digest digest = digest_of_list(
            (Slice[]){{(const char *)own, sizeof *own}, slice_of(state->member->entry.name)}, 2);

        hex_format(slice_head(digest_slice(&digest), sizeof *own), id->text);
    }
    return slice_of(id->text);
}

void view_describe_sessions(const View *v, json_object *out) {
    json_object *members = jtree_add_array(out, "members");

    for (size_t i = 0; i < v->n_states; i++)
        if (v->states[i] && v->states[i]->session.state != SESSION_NONE) {
            Slice id = slice_head(member_session_id(v->states[i]), SESSION_ID_PREFIX);
            json_object *member = jtree_add_object(members, NULL);

            jtree_put_text(member, "server", slice_of(v->states[i]->member->entry.name));
            jtree_put_text(member, "session", id);
        }
}

void member_state_prepare(MemberState *state, MemberRequestSpec *spec, Buffer *headers) {
    const Caller *caller = &state->view->caller;
    const CatalogEntry *entry = &state->member->entry;
    LinkOpen *open = &spec->open;

    /* Each pool gets only the credentials of its own server. */
    for (char **name = entry->headers; name && *name; name++)
        buffer_printf(headers, "%s:%.*s\n", *name,
                      SLICE_ARGS(caller_find_header(caller->headers, *name)));
    if (entry->is_remote && caller_find_header(caller->headers, VIA_HEADER).data)
        buffer_printf(headers, VIA_HEADER ":%.*s\n",
                      SLICE_ARGS(caller_find_header(caller->headers, VIA_HEADER)));
    open->server = slice_of(entry->name);
    open->session = member_session_id(state);
    open->user = caller->user;
    open->address = caller->address;
    open->claims = caller->claims;
    open->env_headers = buffer_slice(headers);
}

void view_write_request(Buffer *out, const View *v, const char *method, Slice cursor) {
    jwrite_to(out, J_HUB_REQUEST(method, J_OBJECT("params",
                                                  J_IF(v->kind == VIEW_STATELESS,
                                                       J_RELAY_META(slice_of(v->handshake))),
                                                  J_RAW("cursor", cursor))));
}

void view_write_initialize(Buffer *out, const View *v) {
    if (v->kind == VIEW_STATELESS)
        view_write_request(out, v, "server/discover", SLICE_NONE);
    else
        jwrite_to(out, J_HUB_REQUEST("initialize", J_RAW("params", slice_of(v->handshake))));
}
