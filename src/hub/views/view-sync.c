#include "hub/views/view-sync.h"

#include <errno.h>

#include "hub/views/fetch.h"
#include "hub/views/member-session.h"
#include "hub/views/merge.h"
#include "lib/auth/switches.h"
#include "lib/auth/token-limits.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/* After a change, views are checked a few at a time, so that calls are not held up. */
#define CHECKS_AT_ONCE 16
#define CHECK_PAUSE (4 * MSEC)

#define RETRY_ROUND SECOND

#define SHARED_MAX 1024
#define SHARED_KEEP_TIME (600 * SECOND)

static bool is_in_hub(const HubConfig *hub, const HubMember *member) {
    return hub && member->link && hub_config_has_server(hub, member->entry.name);
}

bool hub_offers_member(const HubConfig *hub, const HubMember *member, const Caller *caller) {
    const CatalogEntry *entry = &member->entry;

    for (char **header = entry->headers; header && *header; header++)
        if (!caller_find_header(caller->headers, *header).data)
            return false;
    return is_in_hub(hub, member) &&
           token_limits_allow_server(token_limits_of(caller->claims), slice_of(entry->name)) &&
           !switches_close_server(switches_find(caller->claims, entry->name)) &&
           (!entry->only_allowed || user_patterns_find(entry->allow, caller));
}

/* Finds or creates the member's state. Returns NULL if out of memory. */
static MemberState *member_state_for(View *v, HubMember *member) {
    size_t count = v->views->member_table->count;

    if (member->index >= v->n_states) {
        MemberState **grown = reallocarray(v->states, count, sizeof *grown);

        if (!grown)
            return NULL;
        memset(grown + v->n_states, 0, (count - v->n_states) * sizeof *grown);
        v->states = grown;
        v->n_states = count;
    }

    MemberState **state = &v->states[member->index];
    if (!*state && (*state = malloc(sizeof **state)))
        **state = (MemberState){.view = v, .member = member, .version = member->version};
    return *state;
}

/* Returns true if the client would now get different lists. */
static bool update_member(View *v, HubMember *member) {
    bool is_included = hub_offers_member(*v->config, member, &v->caller) &&
                       (v->kind == VIEW_SESSION || member->entry.stateless);
    MemberState *state = is_included                   ? member_state_for(v, member)
                         : member->index < v->n_states ? v->states[member->index]
                                                       : NULL;

    if (!state)
        return false;
    /* Keep the session if only a header is missing: the next request may have it again. */
    if (!is_in_hub(*v->config, member) && member->link)
        member_state_leave_session(state, true);
    if (state->is_included == is_included && state->version == member->version)
        return false;

    bool concerns_client = state->is_included || is_included;
    member_state_forget_parts(state);
    state->is_included = is_included;
    state->version = member->version;
    member_state_update_stream(state);
    return concerns_client;
}

static void recheck(View *v) {
    LIST_FOREACH(ViewWatcher, w, &v->watchers, node)
        if (w->ops->recheck)
            w->ops->recheck(w);
}

static void update_members(View *v) {
    const MemberTable *member_table = v->views->member_table;
    bool is_first = !v->has_states, has_changed = false;

    LIST_FOREACH(HubMember, member, &member_table->all, node)
        has_changed |= update_member(v, member);
    v->generation = member_table->generation;
    v->has_states = true;
    if (!has_changed || is_first)
        return;
    view_wake(v);
    view_notify_change(v, LISTS_ALL);
    recheck(v);
}

void view_update_members(View *v) {
    if (v->has_states && v->generation != v->views->member_table->generation)
        update_members(v);
}

int view_note_caller(View *v, const Caller *given, bool has_headers) {
    Slice headers = has_headers ? given->headers : v->caller.headers;
    bool is_other =
        !slice_equal(given->claims, v->caller.claims) || !slice_equal(headers, v->caller.headers);

    if (is_other || !v->caller.user.data || !slice_equal(given->address, v->caller.address)) {
        Caller caller = {given->user, given->address, given->claims, headers};
        Slice *fields[] = {&caller.user, &caller.address, &caller.claims, &caller.headers};
        char *identity = malloc(caller.user.size + caller.address.size + caller.claims.size +
                                headers.size + 1),
             *at = identity;

        if (!identity)
            return -ENOMEM;
        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
            *fields[i] = slice_keep(&at, *fields[i]);
        free(v->identity);
        v->identity = identity;
        v->caller = caller;
    }
    for (size_t i = 0; is_other && i < v->n_states; i++)
        if (v->states[i])
            v->states[i]->current &= LIST_BIT(PART_INIT_RESULT);
    if (is_other || !v->has_states || v->generation != v->views->member_table->generation)
        update_members(v);
    return 0;
}

static bool is_heard(const View *v) {
    return v->kind == VIEW_SESSION ? v->is_listening : !list_empty(&v->watchers);
}

/* A member announces its own changes to a session or a stateless listen, so those are skipped. */
static void check_member(MemberState *state) {
    View *v = state->view;
    unsigned lists = state->unchecked & v->given;
    unsigned missing = state->unchecked ? state->failed | state->late : 0;

    state->unchecked = 0;
    member_state_update_stream(state);
    if (is_heard(v))
        member_state_fetch(state, missing, FETCH_TO_COMPARE);
    if (v->kind != VIEW_SESSION || state->session.state != SESSION_NONE || lists == 0)
        return;
    if (v->is_listening)
        member_state_fetch(state, lists, FETCH_TO_COMPARE);
    else
        view_notify_change(v, lists);
}

static void on_check(Alarm *alarm) {
    Views *views = CONTAINER_OF(alarm, Views, check);
    View *v;

    for (int i = 0; i < CHECKS_AT_ONCE && views_are_idle_enough(views) &&
                    (v = LIST_FIRST(&views->to_check, View, check_node));
         i++) {
        list_remove(&v->check_node);
        view_update_members(v);
        MEMBER_STATES_FOREACH(state, v)
            check_member(state);
        recheck(v);
    }
    if (!list_empty(&views->to_check))
        alarm_set(alarm, CHECK_PAUSE);
}

static void check_soon(View *v) {
    if (!list_linked(&v->check_node))
        list_append(&v->views->to_check, &v->check_node);
    if (!v->views->check.set)
        alarm_set(&v->views->check, 0);
}

void views_note_members(Views *views, bool members_changed) {
    LIST_FOREACH(View, v, &views->waiting, waiting_node)
        view_wake(v);
    if (members_changed)
        LIST_FOREACH(View, v, &views->all, node)
            check_soon(v);
}

static void on_catalogs_due(Alarm *alarm) {
    views_note_members(CONTAINER_OF(alarm, Views, catalogs), false);
}

bool views_await_catalogs(Views *views) {
    bool is_incomplete = member_table_is_incomplete(views->member_table, FETCH_FULL_WAIT);

    if (is_incomplete && !views->catalogs.set)
        alarm_set(&views->catalogs, FETCH_SHORT_WAIT);
    return is_incomplete;
}

void views_note_changed_lists(Views *views, HubMember *member, unsigned lists, Slice user) {
    LIST_FOREACH(View, v, &views->all, node) {
        MemberState *state = member->index < v->n_states ? v->states[member->index] : NULL;

        if (!state || !state->is_included || (user.size > 0 && !slice_equal(user, v->caller.user)))
            continue;
        state->current &= lists == LISTS_ALL ? 0 : ~lists;
        state->unchecked |= lists;
        check_soon(v);
    }
}

void views_note_switches(Views *views, Slice user) {
    LIST_FOREACH(View, v, &views->all, node)
        if (slice_equal(user, v->caller.user))
            view_notify_change(v, LISTS_ALL);
}

/* Retries only for a client that can be notified. Others retry with their next list request. */
static void on_retry(Timer *timer) {
    View *v = CONTAINER_OF(timer, View, retry);

    if (v->retries_to_skip > 0 || !views_are_idle_enough(v->views)) {
        v->retries_to_skip -= v->retries_to_skip > 0;
        timer_start(timer, &v->views->retries);
        return;
    }
    if (!is_heard(v))
        return;
    MEMBER_STATES_FOREACH(state, v) {
        member_state_update_stream(state);
        member_state_fetch(state, state->failed | state->late, FETCH_ANEW);
    }
    recheck(v);
}

void view_set_listening(View *v, bool is_listening) {
    v->is_listening = is_listening;
    MEMBER_STATES_FOREACH(state, v) {
        member_state_update_stream(state);
        if (is_listening && (state->failed | state->late) != 0)
            view_retry_later(v);
    }
}

void view_restore(View *v, char *const *servers) {
    v->given = LISTS_ALL;
    for (; servers && *servers; servers++) {
        HubMember *member = member_table_ensure(v->views->member_table, *servers);
        MemberState *state = member ? member_state_for(v, member) : NULL;

        if (state)
            state->session = (MemberSession){
                .state = SESSION_OPEN, .has_called = true, .server_state.kind = SERVER_STATE_HELD};
    }
}

static View *view_make(Views *views, const HubConfig *const *config, ViewKind kind,
                       Slice handshake) {
    AUTO_FREE View *v = malloc(sizeof *v);

    if (!v)
        return NULL;
    *v = (View){.views = views,
                .config = config,
                .kind = kind,
                .handshake = slice_dup(handshake),
                .references = 1};
    if (!v->handshake)
        return NULL;
    list_init(&v->node);
    list_init(&v->waiters);
    list_init(&v->watchers);
    list_init(&v->waiting_node);
    list_init(&v->check_node);
    task_init(&v->wake, view_on_wake);
    timer_init(&v->retry);
    timer_init(&v->unused);
    list_append(&views->all, &v->node);
    return TAKE_PTR(v);
}

View *view_new(Views *views, const HubConfig *const *config) {
    AUTO_BUFFER Buffer handshake = {0};

    jwrite_to(&handshake, J_RELAY_HANDSHAKE(NULL, REVISION_HTTP_SSE));
    return handshake.failed ? NULL
                            : view_make(views, config, VIEW_SESSION, buffer_slice(&handshake));
}

static void view_free(View *v, bool ends_sessions) {
    for (size_t i = 0; i < v->n_states; i++)
        if (v->states[i]) {
            member_state_forget_parts(v->states[i]);
            member_state_leave_session(v->states[i], ends_sessions);
            free(v->states[i]);
        }
    table_remove(&v->views->shared, &v->entry);
    list_remove(&v->node);
    list_remove(&v->waiting_node);
    list_remove(&v->check_node);
    task_cancel(&v->wake);
    timer_stop(&v->retry);
    timer_stop(&v->unused);
    free(v->states);
    free(v->identity);
    free(v->handshake);
    free(v);
}

static void on_unused(Timer *timer) {
    view_free(CONTAINER_OF(timer, View, unused), false);
}

void view_release(View **view, bool ends_sessions) {
    View *v = TAKE_PTR(*view);

    if (v && v->kind == VIEW_SESSION)
        view_free(v, ends_sessions);
    else if (v && --v->references == 0)
        timer_start(&v->unused, &v->views->unused);
}

View *view_get_shared(Views *views, const HubConfig *const *config, const Caller *caller,
                      Slice capabilities) {
    Digest key = digest_of_list((Slice[]){slice_of((*config)->name), caller->user, caller->claims,
                                          caller->headers, capabilities},
                                5);
    View *v = TABLE_FIND(&views->shared, digest_key(&key), View, entry);

    if (v && digest_equal(&v->key, &key)) {
        timer_stop(&v->unused);
        v->references++;
        return v;
    }
    if (views->shared.count >= SHARED_MAX && !list_empty(&views->unused.timers))
        on_unused(LIST_FIRST(&views->unused.timers, Timer, node));
    if (!(v = view_make(views, config, capabilities.data ? VIEW_STATELESS : VIEW_SESSIONLESS,
                        capabilities)))
        return NULL;
    v->key = key;
    table_insert(&views->shared, &v->entry, digest_key(&key));
    return v;
}

int views_init(Views *views, MemberTable *member_table) {
    *views = (Views){.member_table = member_table};
    list_init(&views->all);
    list_init(&views->waiting);
    list_init(&views->to_check);
    list_init(&views->turns);
    task_init(&views->next_turn, views_on_next_turn);

    int r = timer_queue_init(&views->full_waits, FETCH_FULL_WAIT, fetch_on_timeout)
                ?: timer_queue_init(&views->short_waits, FETCH_SHORT_WAIT, fetch_on_timeout);
    if (r == 0)
        r = timer_queue_init(&views->retries, RETRY_ROUND, on_retry)
                ?: timer_queue_init(&views->unused, SHARED_KEEP_TIME, on_unused);
    return r ?: alarm_init(&views->check, on_check) ?: alarm_init(&views->catalogs, on_catalogs_due);
}

void views_clear(Views *views) {
    if (!views->member_table)
        return;
    LIST_FOREACH(View, v, &views->all, node)
        view_free(v, false);
    timer_queue_clear(&views->full_waits);
    timer_queue_clear(&views->short_waits);
    timer_queue_clear(&views->retries);
    timer_queue_clear(&views->unused);
    alarm_clear(&views->check);
    table_clear(&views->shared);
    alarm_clear(&views->catalogs);
    task_cancel(&views->next_turn);
    merge_clear(views);
    known_lists_clear(&views->known);
    listings_clear(&views->listings);
}
