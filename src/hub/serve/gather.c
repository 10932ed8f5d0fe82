/* Gathers the lists that are never cached, tasks and skills, from all members into one page. */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/fetch.h"
#include "hub/views/member-session.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

#define PAGES_MAX 100
/* Long, since a member may have to be started to list its skills. */
#define SKILLS_TIME (15 * SECOND)

typedef struct Gathering Gathering;

typedef struct Topic {
    const char *method, *key;
    usec_t timeout;
    bool (*concerns)(const MemberState *state);
    bool (*is_usable)(Slice item);
} Topic;

/* The request to one member. */
typedef struct GatherRequest {
    Gathering *gathering;
    List node;
    MemberState *state;
    MemberRequest request;
    unsigned attempt, n_pages;
    bool is_second_try;
} GatherRequest;

struct Gathering {
    HubCall call;
    const Topic *topic; /* NULL until gathering has begun */
    List inquiries;
    Buffer items; /* comma-separated */
    Alarm deadline;
};

/* Avoids starting a process for a member that has never had a call, or that cannot list tasks. */
static bool may_have_tasks(const MemberState *state) {
    return state->session.state == SESSION_OPEN && state->session.has_called &&
           (!state->listings[PART_INIT_RESULT] ||
            jtext_find(jtext_find(member_state_capabilities(state), "tasks"), "list").data);
}

static bool is_task(Slice item) {
    return jtext_is_string(jtext_find(item, "taskId"));
}

static bool is_skill(Slice item) {
    Slice about = jtext_find(item, "frontmatter"), files = jtext_find(item, "resources");

    for (Slice rest = jtext_items(files), file; (file = jtext_take_token(&rest)).data;)
        if (!jtext_is_string(jtext_find(file, "uri")) ||
            !jtext_is_string(jtext_find(file, "digest")))
            return false;
    return jtext_is_string(jtext_find(item, "uri")) && jtext_is_string(jtext_find(about, "name")) &&
           (jtext_is_array(files) || jtext_string_is(files, SLICE("dynamic")));
}

static const Topic tasks = {"tasks/list", "tasks", FETCH_FULL_WAIT, may_have_tasks, is_task},
                   skills = {"skills/list", "skills", SKILLS_TIME, member_state_has_skills,
                             is_skill};

/* A `failure` means that some of the member's items are missing. */
static void gather_request_end(GatherRequest *q, const char *failure) {
    if (failure)
        log_limited("%s: its %s are left out of a hub's list: %s", q->state->member->entry.name,
                    q->gathering->topic->key, failure);
    member_request_close(&q->request, true);
    list_remove(&q->node);
    free(q);
}

static void answer(Gathering *g) {
    AUTO_BUFFER Buffer out = {0};

    JsonWriter w = hub_call_begin_result(&g->call, &out);

    jwrite(&w, J_ARRAY(g->topic->key, J_BUFFER(NULL, &g->items)),
           J_IF(g->topic == &skills, J_NO_CACHING));
    hub_call_end_result(&g->call, &w);
}

static void finish(GatherRequest *q, const char *failure) {
    Gathering *g = q->gathering;

    gather_request_end(q, failure);
    if (list_empty(&g->inquiries))
        answer(g);
}

static void on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    GatherRequest *q = CONTAINER_OF(r, GatherRequest, request);
    HubCall *call = &q->gathering->call;

    if (outcome != LINK_NOT_FOUND || q->gathering->topic != &skills || q->is_second_try ||
        q->n_pages > 0) {
        finish(q, cause);
        return;
    }
    q->is_second_try = true;
    q->attempt = 0;
    member_state_lose_session(q->state);
    call->ops->advance(call);
}

static void take_items(GatherRequest *q, Slice items) {
    Gathering *g = q->gathering;

    for (Slice rest = jtext_items(items), item; (item = jtext_take_token(&rest)).data;)
        if (g->topic->is_usable(item))
            jwrite_append(&g->items, J_RAW(NULL, item));
        else
            log_limited("%s: one of its %s is left out, since it lacks what MCP requires",
                        q->state->member->entry.name, g->topic->key);
}

static bool ask(GatherRequest *q, Slice cursor);

static void on_message(MemberRequest *r, const Message *m, bool is_reply) {
    GatherRequest *q = CONTAINER_OF(r, GatherRequest, request);
    Slice cursor = jtext_find(message_get(m, FIELD_RESULT), "nextCursor");
    CLEANUP(blob_unref) Blob *copy = NULL;
    Gathering *g = q->gathering;
    Rope marked;

    if (!is_reply)
        return;
    g->items.failed |=
        !tagging_mark_message(&q->state->member->naming, m,
                              g->topic == &skills ? URI_IN_SEGMENT : URI_TAGGED, &copy, &marked);
    take_items(
        q, jtext_find(copy ? jtext_find(blob_slice(copy), "result") : message_get(m, FIELD_RESULT),
                      g->topic->key));
    if (!jtext_is_string(cursor) || jtext_is_empty(cursor))
        finish(q, message_has(m, FIELD_RESULT) ? NULL : "it has answered with an error");
    else if (++q->n_pages == PAGES_MAX || g->items.size > LIST_SIZE_MAX || !ask(q, cursor))
        finish(q, "not all of its pages could be had");
}

static bool ask(GatherRequest *q, Slice cursor) {
    static const MemberRequestOps ops = {on_message, on_ended};
    AUTO_BUFFER Buffer text = {0}, headers = {0};

    view_write_request(&text, q->state->view, q->gathering->topic->method, cursor);

    Rope body = rope_of(buffer_slice(&text), NULL);
    MemberRequestSpec spec = {hub_call_is_stateless(&q->gathering->call) ? LINK_STATELESS_POST
                                                                         : LINK_MCP_POST,
                              .body = &body};
    member_state_prepare(q->state, &spec, &headers);
    if (text.failed || member_readiness(q->state->member) != MEMBER_READY)
        return false;
    member_request_open(&q->request, &ops, q->state->member, NULL, &spec);
    return true;
}

static void on_deadline(Alarm *alarm) {
    Gathering *g = CONTAINER_OF(alarm, Gathering, deadline);

    LIST_FOREACH(GatherRequest, q, &g->inquiries, node)
        gather_request_end(q, "it has not answered in time");
    answer(g);
}

static void begin(Gathering *g, const Topic *topic) {
    g->topic = topic;
    list_init(&g->inquiries);
    if ((g->items.failed = alarm_init(&g->deadline, on_deadline) < 0))
        return;
    alarm_set(&g->deadline, topic->timeout);
    MEMBER_STATES_FOREACH(state, hub_call_view(&g->call)) {
        GatherRequest *q = topic->concerns(state) ? calloc(1, sizeof *q) : NULL;

        if (!q)
            continue;
        *q = (GatherRequest){.gathering = g, .state = state};
        list_init(&q->node);
        list_append(&g->inquiries, &q->node);
    }
}

static void advance(HubCall *call) {
    Gathering *g = CONTAINER_OF(call, Gathering, call);
    bool is_of_skills = hub_call_request(call)->method == METHOD_SKILLS_LIST, waits = false;

    if (!g->topic && is_of_skills &&
        !hub_call_await(call, LIST_BIT(PART_INIT_RESULT), FETCH_IF_OUTDATED))
        return;
    if (!g->topic)
        begin(g, is_of_skills ? &skills : &tasks);
    LIST_FOREACH(GatherRequest, q, &g->inquiries, node) {
        const char *why = "its pool cannot be reached";

        if (member_request_is_open(&q->request))
            continue;

        MemberOpenResult opening = member_state_open(q->state, 0, &q->attempt, &why);
        waits |= opening == MEMBER_OPEN_WAITS;
        if (opening != MEMBER_OPEN_WAITS && (opening != MEMBER_OPEN_DONE || !ask(q, SLICE_NONE)))
            gather_request_end(q, why);
    }
    if (list_empty(&g->inquiries))
        answer(g);
    else if (waits)
        view_wait(hub_call_view(call), &call->waiter);
}

static void clear(HubCall *call, bool is_aborted) {
    Gathering *g = CONTAINER_OF(call, Gathering, call);

    if (!g->topic)
        return;
    LIST_FOREACH(GatherRequest, q, &g->inquiries, node)
        gather_request_end(q, NULL);
    alarm_clear(&g->deadline);
    buffer_clear(&g->items);
}

const HubCallOps gather_ops = {sizeof(Gathering), advance, .clear = clear};
