/* tasks/list: the tasks of each member on which the client has a session, on one page. */
#include "hub/members/tagging.h"
#include "hub/serve/serve-private.h"
#include "protocol/json/json-text.h"

#define PAGES_MAX 100

typedef struct TaskList TaskList;

/* One member's part. */
typedef struct Inquiry {
    TaskList *list;
    List node;
    Seat *seat;
    MemberRequest request;
    unsigned n_pages;
} Inquiry;

struct TaskList {
    HubCall call;
    List inquiries;
    Buffer tasks; /* with commas between */
    Alarm deadline;
};

static void inquiry_free(Inquiry *q) {
    member_request_close(&q->request, true);
    list_remove(&q->node);
    free(q);
}

static void answer(TaskList *list) {
    AUTO_BUFFER Buffer out = {0};

    hub_call_begin_result(&list->call, &out);
    json_write_member(&out, "tasks", SLICE("["));
    buffer_append(&out, buffer_slice(&list->tasks));
    buffer_append_char(&out, ']');
    out.failed |= list->tasks.failed;
    hub_call_end_result(&list->call, &out);
}

static void on_ended(MemberRequest *r, LinkOutcome outcome, const char *cause) {
    Inquiry *q = CONTAINER_OF(r, Inquiry, request);
    TaskList *list = q->list;

    inquiry_free(q);
    if (list_empty(&list->inquiries))
        answer(list);
}

static bool ask(Inquiry *q, Slice cursor);

static void on_message(MemberRequest *r, const Message *m, bool is_reply) {
    Inquiry *q = CONTAINER_OF(r, Inquiry, request);
    Slice cursor = json_find(message_get(m, FIELD_RESULT), "nextCursor");
    CLEANUP(blob_unref) Blob *copy = NULL;
    Buffer *all = &q->list->tasks;
    Rope marked;

    if (!is_reply)
        return;
    all->failed |= !tagging_mark_message(&q->seat->member->naming, m, true, &copy, &marked);

    Slice tasks = slice_trim(json_items(json_find(json_find(blob_slice(copy), "result"), "tasks")));
    buffer_append(all, all->size > 0 && tasks.size > 0 ? SLICE(",") : SLICE_NONE);
    buffer_append(all, tasks);
    if (!json_is_string(cursor) || ++q->n_pages == PAGES_MAX || all->size > LIST_SIZE_MAX ||
        !ask(q, cursor))
        on_ended(r, LINK_DONE, NULL);
}

static bool ask(Inquiry *q, Slice cursor) {
    static const MemberRequestOps ops = {on_message, on_ended};
    AUTO_BUFFER Buffer text = {0}, headers = {0};

    view_write_request(&text, q->seat->view, "tasks/list", cursor);

    Rope body = rope_of(buffer_slice(&text), NULL);
    Errand errand = {LINK_MCP_POST, .body = &body};
    seat_prepare(q->seat, &errand, &headers);
    if (text.failed || member_readiness(q->seat->member) != MEMBER_READY)
        return false;
    member_request_open(&q->request, &ops, q->seat->member, NULL, &errand);
    return true;
}

/* Asking would start a process that has never had a call, or that has no tasks to list. */
static bool may_have_tasks(const Seat *seat) {
    return seat->session.state == SESSION_OPEN && seat->session.has_called &&
           (!seat->greeting ||
            json_find(json_find(json_find(slice_of(seat->greeting), "capabilities"), "tasks"),
                      "list")
                .data);
}

static void on_deadline(Alarm *alarm) {
    answer(CONTAINER_OF(alarm, TaskList, deadline));
}

static void task_list_advance(HubCall *call) {
    TaskList *list = CONTAINER_OF(call, TaskList, call);

    list_init(&list->inquiries);
    list->tasks.failed = alarm_init(&list->deadline, on_deadline) < 0;
    SEATS_FOREACH(seat, hub_call_view(call)) {
        Inquiry *q = may_have_tasks(seat) && !list->tasks.failed ? calloc(1, sizeof *q) : NULL;

        if (!q)
            continue;
        *q = (Inquiry){.list = list, .seat = seat};
        list_init(&q->node);
        list_append(&list->inquiries, &q->node);
        if (!ask(q, SLICE_NONE))
            inquiry_free(q);
    }
    if (list_empty(&list->inquiries))
        answer(list);
    else
        alarm_set(&list->deadline, FETCH_FULL_WAIT);
}

static void task_list_clear(HubCall *call, bool is_given_up) {
    TaskList *list = CONTAINER_OF(call, TaskList, call);

    LIST_FOREACH(Inquiry, q, &list->inquiries, node)
        inquiry_free(q);
    alarm_clear(&list->deadline);
    buffer_clear(&list->tasks);
}

const HubCallOps task_list_ops = {sizeof(TaskList), task_list_advance, .clear = task_list_clear};
