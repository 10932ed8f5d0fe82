/* Lists that are never remembered, and that the hub gathers from its members on one page: tasks and
 * skills. */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "hub/views/fetch.h"
#include "hub/views/member-session.h"
#include "protocol/json/json-text.h"

#define PAGES_MAX 100
/* A member may have to be started for its skills. */
#define SKILLS_TIME (15 * SECOND)

typedef struct Gathering Gathering;

typedef struct Topic {
    const char *method, *key;
    usec_t timeout;
    bool (*concerns)(const Seat *seat);
    bool (*is_usable)(Slice item);
} Topic;

/* One member's part. */
typedef struct Inquiry {
    Gathering *gathering;
    List node;
    Seat *seat;
    MemberRequest request;
    unsigned attempt, n_pages;
    bool is_second_try;
} Inquiry;

struct Gathering {
    HubCall call;
    const Topic *topic; /* NULL until it has begun */
    List inquiries;
    Buffer items; /* with commas between */
    Alarm deadline;
};

/* Asking would start a process that has never had a call, or that has no tasks to list. */
static bool may_have_tasks(const Seat *seat) {
    return seat->session.state == SESSION_OPEN && seat->session.has_called &&
           (!seat->greeting ||
            json_find(json_find(json_find(slice_of(seat->greeting), "capabilities"), "tasks"),
                      "list")
                .data);
}

static bool is_task(Slice item) {
    return json_is_string(json_find(item, "taskId"));
}

static bool is_skill(Slice item) {
    Slice about = json_find(item, "frontmatter"), files = json_find(item, "resources");

    for (Slice rest = json_items(files), file; (file = json_take_token(&rest)).data;)
        if (!json_is_string(json_find(file, "uri")) || !json_is_string(json_find(file, "digest")))
            return false;
    return json_is_string(json_find(item, "uri")) && json_is_string(json_find(about, "name")) &&
           (json_is_array(files) || json_string_is(files, SLICE("dynamic")));
}

static const Topic tasks = {"tasks/list", "tasks", FETCH_FULL_WAIT, may_have_tasks, is_task},
                   skills = {"skills/list", "skills", SKILLS_TIME, seat_has_skills, is_skill};

/* With a `failure`, the member's items are not all there. */
static void inquiry_end(Inquiry *q, const char *failure) {
    if (failure)
        log_limited("%s: its %s are left out of a hub's list: %s", q->seat->member->entry.name,
                    q->gathering->topic->key, failure);
    member_request_close(&q->request, true);
    list_remove(&q->node);
    free(q);
}

static void answer(Gathering *g) {
    AUTO_BUFFER Buffer out = {0};

    hub_call_begin_result(&g->call, &out);
    json_write_member(&out, g->topic->key, SLICE("["));
    buffer_append(&out, buffer_slice(&g->items));
    buffer_append(&out, g->topic == &skills ? SLICE("],\"ttlMs\":0,\"cacheScope\":\"private\"")
                                            : SLICE("]"));
    out.failed |= g->items.failed;
    hub_call_end_result(&g->call, &out);
}

static void finish(Inquiry *q, const char *failure) {
    Gathering *g = q->gathering;

    inquiry_end(q, failure);
    if (list_empty(&g->inquiries))
        answer(g);
}

static void on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Inquiry *q = CONTAINER_OF(r, Inquiry, request);
    HubCall *call = &q->gathering->call;

    if (outcome != LINK_NOT_FOUND || q->gathering->topic != &skills || q->is_second_try ||
        q->n_pages > 0) {
        finish(q, cause);
        return;
    }
    q->is_second_try = true;
    q->attempt = 0;
    seat_lose_session(q->seat);
    call->ops->advance(call);
}

static void take_items(Inquiry *q, Slice items) {
    Gathering *g = q->gathering;

    for (Slice rest = json_items(items), item; (item = json_take_token(&rest)).data;)
        if (g->topic->is_usable(item))
            buffer_printf(&g->items, "%s%.*s", g->items.size > 0 ? "," : "", SLICE_ARGS(item));
        else
            log_limited("%s: one of its %s is left out, since it lacks what MCP requires",
                        q->seat->member->entry.name, g->topic->key);
}

static bool ask(Inquiry *q, Slice cursor);

static void on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Inquiry *q = CONTAINER_OF(r, Inquiry, request);
    Slice cursor = json_find(message_get(m, FIELD_RESULT), "nextCursor");
    CLEANUP(blob_unref) Blob *copy = NULL;
    Gathering *g = q->gathering;
    Rope marked;

    if (!is_reply)
        return;
    g->items.failed |=
        !tagging_mark_message(&q->seat->member->naming, m,
                              g->topic == &skills ? URI_IN_SEGMENT : URI_TAGGED, &copy, &marked);
    take_items(
        q, json_find(copy ? json_find(blob_slice(copy), "result") : message_get(m, FIELD_RESULT),
                     g->topic->key));
    if (!json_is_string(cursor) || json_is_empty(cursor))
        finish(q, message_has(m, FIELD_RESULT) ? NULL : "it has answered with an error");
    else if (++q->n_pages == PAGES_MAX || g->items.size > LIST_SIZE_MAX || !ask(q, cursor))
        finish(q, "not all of its pages could be had");
}

static bool ask(Inquiry *q, Slice cursor) {
    static const MemberRequestOps ops = {on_message, on_ended};
    AUTO_BUFFER Buffer text = {0}, headers = {0};

    view_write_request(&text, q->seat->view, q->gathering->topic->method, cursor);

    Rope body = rope_of(buffer_slice(&text), NULL);
    Errand errand = {hub_call_is_stateless(&q->gathering->call) ? LINK_STATELESS_POST
                                                                : LINK_MCP_POST,
                     .body = &body};
    seat_prepare(q->seat, &errand, &headers);
    if (text.failed || member_readiness(q->seat->member) != MEMBER_READY)
        return false;
    member_request_open(&q->request, &ops, q->seat->member, NULL, &errand);
    return true;
}

static void on_deadline(Alarm *alarm) {
    Gathering *g = CONTAINER_OF(alarm, Gathering, deadline);

    LIST_FOREACH(Inquiry, q, &g->inquiries, node)
        inquiry_end(q, "it has not answered in time");
    answer(g);
}

static void begin(Gathering *g, const Topic *topic) {
    g->topic = topic;
    list_init(&g->inquiries);
    if ((g->items.failed = alarm_init(&g->deadline, on_deadline) < 0))
        return;
    alarm_set(&g->deadline, topic->timeout);
    SEATS_FOREACH(seat, hub_call_view(&g->call)) {
        Inquiry *q = topic->concerns(seat) ? calloc(1, sizeof *q) : NULL;

        if (!q)
            continue;
        *q = (Inquiry){.gathering = g, .seat = seat};
        list_init(&q->node);
        list_append(&g->inquiries, &q->node);
    }
}

static void advance(HubCall *call) {
    Gathering *g = CONTAINER_OF(call, Gathering, call);
    bool is_of_skills = hub_call_request(call)->method == METHOD_SKILLS_LIST, waits = false;

    if (!g->topic && is_of_skills &&
        !hub_call_await(call, LIST_BIT(PART_GREETING), FETCH_IF_OUTDATED))
        return;
    if (!g->topic)
        begin(g, is_of_skills ? &skills : &tasks);
    LIST_FOREACH(Inquiry, q, &g->inquiries, node) {
        const char *why = "its pool cannot be reached";

        if (member_request_is_open(&q->request))
            continue;

        Opening opening = seat_open(q->seat, 0, &q->attempt, &why);
        waits |= opening == OPENING_WAITS;
        if (opening != OPENING_WAITS && (opening != OPENING_DONE || !ask(q, SLICE_NONE)))
            inquiry_end(q, why);
    }
    if (list_empty(&g->inquiries))
        answer(g);
    else if (waits)
        view_wait(hub_call_view(call), &call->waiter);
}

static void clear(HubCall *call, bool is_given_up) {
    Gathering *g = CONTAINER_OF(call, Gathering, call);

    if (!g->topic)
        return;
    LIST_FOREACH(Inquiry, q, &g->inquiries, node)
        inquiry_end(q, NULL);
    alarm_clear(&g->deadline);
    buffer_clear(&g->items);
}

const HubCallOps gather_ops = {sizeof(Gathering), advance, .clear = clear};
