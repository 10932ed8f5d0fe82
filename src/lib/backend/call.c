#include <errno.h>

#include "lib/backend/backend-private.h"
#include "lib/backend/server-task.h"
#include "lib/base/text.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"

/* Per client. */
#define TASKS_MAX 256

static BackendContext *context_of(const Call *call) {
    return call->backend->group->context;
}

static bool is_listen(const Call *call) {
    return call->info.method == METHOD_LISTEN;
}

/* Pings and listens leave a backend idle, except listens that subscribe to resources. */
static bool is_work(const Message *request) {
    if (request->method != METHOD_LISTEN)
        return request->method != METHOD_PING;

    Slice uris = jtext_find(message_get(request, FIELD_NOTIFICATIONS), "resourceSubscriptions");
    return jtext_is_array(uris) && !jtext_is_empty(uris);
}

static void restart_timeout(Call *call) {
    if (is_listen(call))
        timer_stop(&call->timer);
    else
        timer_start(&call->timer, &context_of(call)->calls);
}

/* `draft` borrows its slices, and the call gets copies. */
static Call *call_copy(const Call *draft) {
    const CallInfo *info = &draft->info;
    Call *call = counted_malloc(sizeof *call + info->id.size + info->progress_token.size +
                                info->method_name.size + info->tool.size + info->address.size +
                                info->task.size);

    if (!call)
        return NULL;

    char *storage = call->storage;
    *call = *draft;
    call->info.id = slice_keep(&storage, info->id);
    call->info.progress_token = slice_keep(&storage, info->progress_token);
    call->info.method_name = slice_keep(&storage, info->method_name);
    call->info.tool = slice_keep(&storage, info->tool);
    call->info.address = slice_keep(&storage, info->address);
    call->info.task = slice_keep(&storage, info->task);
    return call;
}

Call *call_new(Client *client, const Message *request, Slice address, void *owner) {
    bool has_tool = request->method == METHOD_TOOL_CALL;
    bool has_level = request->method == METHOD_SET_LEVEL;
    MessageName method, tool;
    Call *call = call_copy(&(Call){
        .state = CALL_NEW,
        .info =
            {
                .method = request->method,
                .is_cacheable =
                    method_only_asks(request->method) && request_has_only_standard_params(request),
                .log_level =
                    has_level ? log_level_read(message_get(request, FIELD_LEVEL)) : LOG_LEVEL_NONE,
                .id = message_get(request, FIELD_ID),
                .progress_token = message_get_id(request, FIELD_META_PROGRESS_TOKEN),
                .method_name = message_name(request, FIELD_METHOD, &method),
                .tool = has_tool ? message_name(request, FIELD_NAME, &tool) : SLICE_NONE,
                .task = method_names_task(request->method)
                            ? server_task_id_in(message_get(request, FIELD_PARAMS))
                            : SLICE_NONE,
                .address = address,
                .began = clock_now(),
            },
        .owner = owner,
        .client = client,
        .asks_for_task = message_has(request, FIELD_TASK) && !client->info.is_stateless,
        .is_work = is_work(request),
    });

    if (!call)
        return NULL;
    list_init(&call->client_node);
    list_append(&client->new_calls, &call->client_node);
    list_init(&call->backend_node);
    timer_init(&call->timer);
    return call;
}

static void leave_backend(Call *call) {
    Backend *from = TAKE_PTR(call->backend);

    table_remove(&from->ids, &call->entry);
    list_remove(&call->backend_node);
    from->n_calls--;
    from->n_working -= call->is_work;
    from->waiting_size -= call->waiting_size;
    call->waiting_size = 0;
}

bool call_detach(Call *call) {
    Backend *from = call->backend;

    if (call->extension || !call_step(call, CALL_ON_DETACH))
        return false;
    leave_backend(call);
    timer_stop(&call->timer);
    kept_message_free(&call->request);
    list_append(&call->client->new_calls, &call->client_node);
    backend_touch(from);
    return true;
}

void call_attach(Call *call, Backend *to) {
    Backend *from = call->backend;

    if (from)
        leave_backend(call);
    call->backend = to;
    call_step(call, CALL_ON_ATTACH);

    list_append(&call->client->calls, &call->client_node);
    call->client->info.has_called = true;
    list_append(is_listen(call) ? &to->listens : &to->calls, &call->backend_node);
    table_insert(&to->ids, &call->entry, backend_take_id(to));
    restart_timeout(call);
    to->n_calls++;
    to->n_working += call->is_work;
    if (call->info.method != METHOD_PING)
        backend_touch(to);
    if (from)
        backend_touch(from);
}

int call_set_name(Call *call, Slice name) {
    char *copy = malloc(name.size + 1);

    if (!copy)
        return -ENOMEM;
    free(call->new_name);
    call->new_name = copy;
    call->info.tool = slice_keep(&copy, name);
    return 0;
}

void call_set_trace(Call *call, const CallTrace *trace) {
    call->info.trace = *trace;
}

CallState call_state(const Call *call) {
    return call->state;
}

const CallInfo *call_info(const Call *call) {
    return &call->info;
}

void *call_owner(const Call *call) {
    return call->owner;
}

void **call_userdata(const Call *call) {
    return &((Call *)call)->userdata;
}

Client *call_client(const Call *call) {
    return call->client;
}

Backend *call_backend(const Call *call) {
    return call->backend;
}

uint64_t call_our_id(const Call *call) {
    return call->entry.key;
}

Call *call_find_in_backend(Backend *b, uint64_t id) {
    return TABLE_FIND(&b->ids, id, Call, entry);
}

static Call *find_by_id(const List *calls, Slice id) {
    LIST_FOREACH(Call, call, calls, client_node)
        if (id.data && slice_equal(call->info.id, id))
            return call;
    return NULL;
}

Call *call_find_in_client(const Client *client, Slice id) {
    return find_by_id(&client->calls, id) ?: find_by_id(&client->new_calls, id);
}

Call *call_first_of_client(const Client *client) {
    return LIST_FIRST(&client->calls, Call, client_node);
}

Call *call_first_listen(const Backend *b) {
    return LIST_FIRST(&b->listens, Call, backend_node);
}

Call *call_next_of_client(const Client *client, const Call *call) {
    return LIST_NEXT(&client->calls, call, Call, client_node);
}

size_t call_count_unanswered(const Backend *b, uint64_t up_to, Call **first) {
    size_t n = 0;

    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        if (call->entry.key > up_to || !call_state_is_with_server(call->state))
            continue;
        if (n++ > 0)
            break;
        *first = call;
    }
    return n;
}

bool call_needs_slot(const Call *call) {
    Method method = call->info.method;

    return method != METHOD_PING && method != METHOD_INITIALIZE && method != METHOD_LISTEN &&
           !method_names_task(method) && method != METHOD_SUBSCRIBE &&
           method != METHOD_UNSUBSCRIBE && method != METHOD_SET_LEVEL;
}

static bool holds_turn(const Call *call) {
    return call_needs_slot(call) &&
           (call_state_is_with_server(call->state) || call->state == CALL_NEEDS_INPUT);
}

/* requestTimeout counts from the latest sign of life, be it the server's or the client's. */
static bool is_sign_of_life(CallState state, CallEvent event) {
    return event == CALL_ON_PROGRESS || event == CALL_ON_INPUT_REQUIRED || event == CALL_ON_PARK ||
           event == CALL_ON_RETRY || state == CALL_NEEDS_INPUT || call_state_has_bad_reply(state);
}

/* The only place where the state changes. The timer follows from it. */
bool call_step(Call *call, CallEvent event) {
    CallState old = call->state, new = call_state_after(old, event);

    if (new == CALL_IGNORED)
        return false;
    if (old == CALL_NEW) {
        call->state = new;
        return true;
    }

    call->backend->n_running -= holds_turn(call);
    call->state = new;
    call->backend->n_running += holds_turn(call);
    call->backend->waiting_size -= call->waiting_size;
    call->waiting_size = 0;
    if (new == CALL_TASK || new == CALL_ENDED)
        timer_stop(&call->timer);
    else if (event == CALL_ON_BAD_REPLY)
        timer_start(&call->timer, &context_of(call)->bad_replies);
    else if (!call_state_has_bad_reply(new) && is_sign_of_life(old, event))
        restart_timeout(call);
    return true;
}

void call_extend(Call *call, CallExtension *extension) {
    call->extension = extension;
}

bool call_is_extended(const Call *call) {
    return call->extension;
}

CallExtension *call_extension(const Call *call, void (*finished)(CallExtension *, Outcome)) {
    return call->extension && call->extension->finished == finished ? call->extension : NULL;
}

KeptMessage *call_keep_request(Call *call, const Message *request) {
    if (!call->request && !(call->request = kept_message_new(request))) {
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
        return NULL;
    }
    if (call->state == CALL_WAITING && call->waiting_size == 0) {
        call->waiting_size = sizeof *call->request + message_get(request, FIELD_WHOLE).size;
        call->backend->waiting_size += call->waiting_size;
    }
    call->request->owner = call;
    return call->request;
}

const Message *call_request(const Call *call) {
    return call->request ? &call->request->message : NULL;
}

KeptMessage *call_take_request(Call *call) {
    return TAKE_PTR(call->request);
}

void call_take_new_id(Call *call) {
    Backend *b = call->backend;

    table_remove(&b->ids, &call->entry);
    table_insert(&b->ids, &call->entry, backend_take_id(b));
}

bool call_may_write(Call *call, const Message *request) {
    const Client *client = call->client;

    return !client->ops->may_write || client->ops->may_write(client->owner, call, request);
}

void call_send(Call *call, const Rope *request) {
    Backend *b = call->backend;

    b->ops->write(b->owner, request, call);
    call_step(call, CALL_ON_SEND);
    attribution_note_sent(call);
    if (call->info.method != METHOD_TOOL_CALL || b->is_stateless)
        return;
    client_step_server_state(call->client,
                             call->info.is_read_only ? STATE_ON_READ : STATE_ON_CALL_SENT);
    /* It has waited for an instance that takes no further call. */
    if (!backend_is_current(b))
        client_step_server_state(call->client, STATE_ON_LOSS);
}

void call_note_read_only(Call *call, StateVerdict verdict) {
    call->info.is_read_only = true;
    call->info.needs_notice = verdict == STATE_ADDS_NOTICE;
}

void call_notify(Call *call, const Rope *notification) {
    call->client->ops->notify(call->client->owner, SUBJECT_CALL, call, notification);
}

void call_pass_progress(Call *call, const Message *notification) {
    RopeEdit edit = message_replace(notification, FIELD_PROGRESS_TOKEN, call->info.progress_token);
    Rope progress = message_edited(notification, &edit, 1);

    if (call->state == CALL_TASK)
        backend_touch(call->backend);
    call_notify(call, &progress);
}

static void note_bad_reply(Call *call, Slice text, bool is_servers_error) {
    if (!call_step(call, CALL_ON_BAD_REPLY))
        return;
    free(call->bad_reply);
    call->bad_reply = slice_dup(text);
    call->has_servers_error = is_servers_error && call->bad_reply;
}

void call_note_hold(Call *call, uint32_t bit) {
    call->info.held_by |= bit;
}

void call_note_proxy_error(Call *call) {
    call->info.is_proxy_error = true;
}

void call_note_bad_reply(Call *call, const char *why) {
    note_bad_reply(call, slice_of(why), false);
}

void call_note_unnamed_error(Call *call, Slice error) {
    note_bad_reply(call, error, true);
}

static bool send_answer(Call *call, const CallReply *answer) {
    return call->client->ops->answer(call->client->owner, call, answer);
}

void call_park(Call *call, const Rope *answer) {
    if (call_step(call, CALL_ON_PARK))
        send_answer(call, &(CallReply){answer, .is_interim = true});
}

int call_take_over(Call *call, const Message *retry) {
    Slice id = message_get(retry, FIELD_ID);
    Slice token = message_get_id(retry, FIELD_META_PROGRESS_TOKEN);
    char *storage = malloc(id.size + token.size);

    if (!storage)
        return -ENOMEM;
    free(call->retry);
    call->retry = storage;
    call->info.id = slice_keep(&storage, id);
    call->info.progress_token = slice_keep(&storage, token);
    call_step(call, CALL_ON_RETRY);
    return 0;
}

Envelope *call_rewrite_reply(Call *call, Message *reply) {
    const Client *client = call->client;

    return client->ops->rewrite_reply ? client->ops->rewrite_reply(client->owner, call, reply)
                                      : NULL;
}

void call_edit_reply(const Call *call, Splice *reply) {
    if (call->client->ops->edit_reply)
        call->client->ops->edit_reply(call->client->owner, call, reply);
}

static void call_free(Call *call) {
    call->client->n_tasks -= call->state == CALL_TASK;
    call_step(call, CALL_ON_END);
    if (call->backend)
        table_remove(&call->backend->ids, &call->entry);
    list_remove(&call->backend_node);
    list_remove(&call->client_node);
    free(call->new_name);
    free(call->bad_reply);
    free(call->retry);
    counted_free(call);
}

/* `cause` is set if it is the relay that has failed the call. */
static void call_finish(Call *call, Outcome outcome, const char *cause) {
    CallExtension *extension = TAKE_PTR(call->extension);
    Client *client = call->client;
    Backend *b = call->backend;

    if (extension)
        extension->finished(extension, outcome);
    kept_message_free(&call->request);
    client->ops->call_ended(client->owner, call, outcome, cause);
    call->owner = NULL;
    if (!b) {
        call_free(call);
        return;
    }

    b->n_calls--;
    b->n_working -= call->is_work;
    /* Unlink it first, so that it no longer counts as a listen. */
    if (is_listen(call))
        list_remove(&call->backend_node);
    if (call->info.method != METHOD_PING || !backend_is_current(b))
        backend_touch(b);

    /* A task goes on after its call has been answered, and so does its progress. */
    if (outcome != OUTCOME_OK || !call->asks_for_task || !call->info.progress_token.data ||
        !call_step(call, CALL_ON_TASK_BEGUN)) {
        call_free(call);
        return;
    }
    list_append(&client->tasks, &call->client_node);
    if (++client->n_tasks > TASKS_MAX)
        call_free(LIST_FIRST(&client->tasks, Call, client_node));
}

void call_answer(Call *call, const Rope *reply, Outcome outcome, int code) {
    send_answer(call, &(CallReply){reply, .code = code});
    call_finish(call, outcome, NULL);
}

void call_conclude(Call *call, const CallReply *reply, Outcome outcome, const char *cause) {
    if (reply)
        send_answer(call, reply);
    call_finish(call, outcome, cause);
}

void call_conclude_with(Call *call, const Buffer *reply, int code, Outcome outcome,
                        const char *cause) {
    Rope rope = jsonrpc_reply_or_no_memory(reply, call->info.id);

    call_conclude(call, &(CallReply){&rope, code}, outcome, cause);
}

static bool end_with_error(Call *call, Outcome outcome, int code, const char *message, bool busy) {
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, call->info.id, code, message);

    Rope reply = jsonrpc_reply_or_no_memory(&error, call->info.id);
    bool heard = send_answer(call, &(CallReply){&reply, code, .busy = busy ? message : NULL});
    call_finish(call, outcome, message);
    return heard;
}

void call_refuse(Call *call, int code, const char *message) {
    end_with_error(call, OUTCOME_REFUSED, code, message, false);
}

static int code_for(const Call *call, Outcome outcome) {
    if (call->client->info.is_stateless || outcome == OUTCOME_BAD_REPLY)
        return JSONRPC_INTERNAL_ERROR;
    return outcome == OUTCOME_TIMEOUT ? JSONRPC_TIMEOUT : JSONRPC_SERVER_ERROR;
}

void call_fail(Call *call, Outcome outcome, const char *message) {
    end_with_error(call, outcome, code_for(call, outcome), message, false);
}

void call_answer_with(Call *call, const Buffer *result) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_result(&text, call->info.id, buffer_string(result));
    Rope reply = rope_of(buffer_slice(&text), NULL);
    if (text.failed || result->failed)
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    else
        call_answer(call, &reply, OUTCOME_OK, 0);
}

static void tell_server_to_stop(Call *call, const char *reason) {
    /* The specification does not allow it for "initialize". */
    if (!call_state_is_with_server(call->state) || call->info.method == METHOD_INITIALIZE)
        return;
    backend_cancel(call->backend, call->entry.key, reason);
    if (!is_listen(call))
        attribution_note_abandoned(call);
}

bool call_abort(Call *call, const CloseReason *reason, bool cancel) {
    Outcome outcome = reason->at_limit       ? OUTCOME_REFUSED
                      : reason->failed_start ? OUTCOME_START_FAILED
                                             : OUTCOME_CLOSED;

    if (cancel)
        tell_server_to_stop(call, "The client can no longer be answered");
    return end_with_error(call, outcome, code_for(call, outcome), reason->message,
                          reason->at_limit);
}

void call_cancel(Call *call, const Message *notification) {
    if (call->info.method == METHOD_INITIALIZE)
        return;
    if (!notification) {
        tell_server_to_stop(call, "The client has closed the response");
    } else if (call_state_is_with_server(call->state)) {
        Decimal digits;
        RopeEdit edit = message_replace(notification, FIELD_REQUEST_ID,
                                        decimal_format(&digits, call->entry.key));
        Rope cancellation = message_edited(notification, &edit, 1);

        backend_write(call->backend, &cancellation);
        attribution_note_abandoned(call);
    }
    call_finish(call, OUTCOME_CANCELLED, NULL);
}

void call_cancel_all_of_client(Client *client) {
    LIST_FOREACH(Call, call, &client->new_calls, client_node)
        call_cancel(call, NULL);
    LIST_FOREACH(Call, call, &client->calls, client_node)
        call_cancel(call, NULL);
}

void call_abort_all_of_client(Client *client, const CloseReason *reason) {
    LIST_FOREACH(Call, call, &client->new_calls, client_node)
        call_abort(call, reason, false);
    /* A dedicated process is about to be stopped, so only a shared one gets cancellations. */
    for (Call *call; (call = call_first_of_client(client));)
        call_abort(call, reason, group_is_shared(client->group));
    call_forget_tasks_of_client(client);
}

void call_forget_tasks_of_client(Client *client) {
    server_task_forget_all_of_client(client);
    LIST_FOREACH(Call, task, &client->tasks, client_node)
        call_free(task);
}

void call_forget_task(Backend *b, uint64_t id) {
    Call *call = call_find_in_backend(b, id);

    if (call && call->state == CALL_TASK)
        call_free(call);
}

void call_abort_all_of_backend(Backend *b, const CloseReason *reason, bool reports_state_loss) {
    LIST_FOREACH(Call, call, &b->calls, backend_node) {
        bool ran_tool =
            call->info.method == METHOD_TOOL_CALL && call_state_is_with_server(call->state);
        Client *client = call->client;

        if (call->state != CALL_TASK && call_abort(call, reason, false) && reports_state_loss &&
            ran_tool)
            client_step_server_state(client, STATE_ON_TOLD);
    }
}

void call_forget_tasks(Backend *b) {
    LIST_FOREACH(Call, task, &b->calls, backend_node)
        call_free(task);
}

static void answer_with_servers_error(Call *call) {
    AUTO_BUFFER Buffer text = {0};

    jwrite_to(&text,
              J_MESSAGE(J_RAW("id", call->info.id), J_RAW("error", slice_of(call->bad_reply))));
    Rope reply = jsonrpc_reply_or_no_memory(&text, call->info.id);
    call_answer(call, &reply, OUTCOME_SERVER_ERROR, 0);
}

void call_on_timeout(Timer *timer) {
    Call *call = CONTAINER_OF(timer, Call, timer);
    const BackendContext *context = context_of(call);
    double seconds = usec_to_seconds(context->settings.request_timeout);
    bool is_bad = call_state_has_bad_reply(call->state);
    AUTO_BUFFER Buffer message = {0};

    if (!is_bad && !call->backend->has_worked && context->settings.start_has_deadline) {
        restart_timeout(call);
        return;
    }

    if (is_bad && call->has_servers_error) {
        tell_server_to_stop(call, "An error that named no request was taken for the reply");
        answer_with_servers_error(call);
        return;
    }

    if (is_bad)
        buffer_printf(&message, "The reply of server \"%s\" cannot be passed on: %s",
                      context->log->name, call->bad_reply ?: "it is unusable");
    else if (call->state == CALL_WAITING && !backend_has_slot_for(call->backend, call))
        buffer_printf(&message,
                      "Request timed out: its turn did not come within %g s (maxCallsPerProcess)",
                      seconds);
    else if (call->state == CALL_PARKED || call->state == CALL_NEEDS_INPUT)
        buffer_printf(&message,
                      "Request timed out: the client gave no input within %g s (requestTimeout)",
                      seconds);
    else
        buffer_printf(
            &message,
            "Request timed out: server \"%s\" did not answer within %g s (requestTimeout)",
            context->log->name, seconds);

    /* The bad line may not have been the reply, so the server may still be running the call. */
    tell_server_to_stop(call, is_bad ? "The reply was unusable" : "The request timed out");
    call_fail(call, is_bad ? OUTCOME_BAD_REPLY : OUTCOME_TIMEOUT, buffer_string(&message));
}
