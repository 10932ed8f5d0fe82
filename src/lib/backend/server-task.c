#include "lib/backend/server-task.h"

#include <time.h>

#include "lib/backend/backend-private.h"
#include "lib/base/digest.h"
#include "lib/base/text.h"
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

/* Per backend. Beyond this, the oldest task is forgotten. */
#define TASKS_MAX 4096

#define CREATED_AT_MAX 64

typedef struct ServerTask {
    Backend *backend;
    Client *client; /* NULL if the client has no session */
    List backend_node, client_node;
    TableEntry entry;
    uint64_t call_id; /* of the call that began it */
    usec_t deadline;  /* by its ttl; 0 for none */
    Alarm expiry;
    Slice id, created_at;
    char user[];
} ServerTask;

Slice server_task_id_in(Slice object) {
    Slice id = jtext_find(object, "taskId");

    return jtext_is_string(id) && id.size <= MESSAGE_ID_MAX ? id : SLICE_NONE;
}

static uint64_t key_of(Slice id) {
    Digest digest = jtext_digest(id, NULL);

    return digest_key(&digest);
}

static ServerTask *task_find(Backend *b, Slice id) {
    return id.data ? TABLE_FIND(&b->server_tasks_by_id, key_of(id), ServerTask, entry) : NULL;
}

static void task_end(ServerTask *task) {
    Backend *b = task->backend;

    call_forget_task(b, task->call_id);
    table_remove(&b->server_tasks_by_id, &task->entry);
    list_remove(&task->backend_node);
    list_remove(&task->client_node);
    alarm_clear(&task->expiry);
    counted_free(task);
    if (list_empty(&b->server_tasks) && backend_is_current(b))
        backend_touch(b);
}

static void task_on_expiry(Alarm *alarm) {
    task_end(CONTAINER_OF(alarm, ServerTask, expiry));
}

/* A server need not announce a task's end, so a task with no status update expires. */
static void task_restart_expiry(ServerTask *task) {
    usec_t now = clock_now(), wait = task->backend->group->context->settings.task_timeout;

    if (task->deadline > 0)
        wait = MIN(wait ?: UINT64_MAX, MAX(task->deadline, now + 1) - now);
    if (wait > 0)
        alarm_set(&task->expiry, wait);
}

static bool has_ended(Slice state) {
    Slice status = jtext_find(state, "status");

    return jtext_string_is(status, SLICE("completed")) ||
           jtext_string_is(status, SLICE("failed")) || jtext_string_is(status, SLICE("cancelled"));
}

static void task_note_state(ServerTask *task, Slice state) {
    if (task && has_ended(state))
        task_end(task);
    else if (task)
        task_restart_expiry(task);
}

static usec_t deadline_of(Slice state) {
    Slice ttl =
        jtext_find(state, "ttl").data ? jtext_find(state, "ttl") : jtext_find(state, "ttlMs");
    uint64_t msec;

    return decimal_parse(ttl, &msec) && msec < UINT32_MAX ? clock_now() + msec * MSEC : 0;
}

static void task_begin(Call *call, Slice state) {
    Slice id = server_task_id_in(state), created_at = jtext_find(state, "createdAt");
    Slice user = slice_of(call->client->user);
    Backend *b = call->backend;
    ServerTask *task;

    if (!jtext_is_string(created_at) || created_at.size > CREATED_AT_MAX)
        created_at = SLICE_NONE;
    if (!id.data || has_ended(state) || task_find(b, id) ||
        !(task = counted_malloc(sizeof *task + user.size + 1 + id.size + created_at.size)))
        return;

    char *storage = task->user;
    *task = (ServerTask){.backend = b, .call_id = call->entry.key, .deadline = deadline_of(state)};
    slice_keep(&storage, (Slice){user.data, user.size + 1});
    task->id = slice_keep(&storage, id);
    task->created_at = slice_keep(&storage, created_at);
    if (alarm_init(&task->expiry, task_on_expiry) < 0) {
        counted_free(task);
        return;
    }
    list_init(&task->backend_node);
    list_init(&task->client_node);
    list_append(&b->server_tasks, &task->backend_node);
    table_insert(&b->server_tasks_by_id, &task->entry, key_of(id));
    if (call->client->info.has_session) {
        task->client = call->client;
        list_append(&call->client->server_tasks, &task->client_node);
    }
    task_restart_expiry(task);
    if (b->server_tasks_by_id.count > TASKS_MAX)
        task_end(LIST_FIRST(&b->server_tasks, ServerTask, backend_node));
}

static void note_list(Backend *b, Slice tasks) {
    Slice rest = jtext_is_array(tasks) ? jtext_inside(tasks) : SLICE_NONE;

    for (Slice state; (state = jtext_take_token(&rest)).data;)
        task_note_state(task_find(b, server_task_id_in(state)), state);
}

void server_task_note_reply(Call *call, const Message *reply) {
    Slice result = message_get(reply, FIELD_RESULT);
    ServerTask *task = task_find(call->backend, call->info.task);

    if (call->asks_for_task)
        task_begin(call, jtext_find(result, "task"));
    else if (call->info.method == METHOD_TASKS_LIST)
        note_list(call->backend, jtext_find(result, "tasks"));
    else if (task && result.data && call->info.method == METHOD_TASK_RESULT)
        task_end(task);
    else if (task && result.data)
        task_note_state(task, result);
    else if (jtext_string_is(message_get(reply, FIELD_RESULT_TYPE), SLICE("task")))
        task_begin(call, result);
}

Client *server_task_note_status(Backend *b, const Message *notification) {
    Slice state = message_get(notification, FIELD_PARAMS);
    ServerTask *task = task_find(b, server_task_id_in(state));
    Client *client = task ? task->client : NULL;

    task_note_state(task, state);
    return client;
}

static Slice related_task(const Message *m) {
    return jtext_find(message_get(m, FIELD_META), META_RELATED_TASK);
}

bool server_task_is_named_by(const Message *m) {
    return m->method == METHOD_TASK_STATUS || related_task(m).data;
}

Client *server_task_find_client(Backend *b, const Message *m) {
    const ServerTask *task = task_find(b, server_task_id_in(related_task(m)));

    return task ? task->client : NULL;
}

bool server_task_all_are_of(const Backend *b, const char *user) {
    LIST_FOREACH(ServerTask, task, &b->server_tasks, backend_node)
        if (strcmp(task->user, user) != 0)
            return false;
    return true;
}

/* The server may keep running these tasks. */
void server_task_forget_all_of_client(Client *client) {
    LIST_FOREACH(ServerTask, task, &client->server_tasks, client_node) {
        attribution_note_left_running(task->backend, task->user);
        task_end(task);
    }
}

static void tell_of_failure(const ServerTask *task, const char *cause) {
    AUTO_BUFFER Buffer text = {0};
    char now[32] = "";
    struct tm parts;

    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(now, sizeof now, "%FT%TZ", &parts);
    jwrite_to(&text, J_NOTIFICATION("notifications/tasks/status", J_STRING("status", "failed"),
                                    J_INT("ttl", 0), J_STRING("statusMessage", cause),
                                    J_RAW("taskId", task->id),
                                    task->created_at.data ? J_RAW("createdAt", task->created_at)
                                                          : J_STRING("createdAt", now),
                                    J_STRING("lastUpdatedAt", now)));

    Rope notification = rope_of(buffer_slice(&text), NULL);
    if (!text.failed)
        client_notify(task->client, SUBJECT_CLIENT, &notification);
}

void server_task_fail_all(Backend *b, const char *cause) {
    LIST_FOREACH(ServerTask, task, &b->server_tasks, backend_node) {
        if (task->client)
            tell_of_failure(task, cause);
        task_end(task);
    }
}
