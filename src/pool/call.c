#include "pool/call.h"

#include "base/text.h"
#include "pool/audience.h"
#include "pool/group.h"
#include "pool/record.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"

#define TASKS_MAX 256

static Slice keep(char **storage, Slice value) {
    Slice kept = {*storage, value.size};

    if (!value.data)
        return SLICE_NONE;
    slice_copy_to(*storage, value);
    *storage += value.size;
    return kept;
}

static bool call_is_work(const Call *call) {
    return call->method != METHOD_PING;
}

static ProcessUse use_of(Method method) {
    return method == METHOD_INITIALIZE || method == METHOD_PING  ? USE_HANDSHAKE
           : method == METHOD_LIST || method == METHOD_SET_LEVEL ? USE_LISTS
                                                                 : USE_WORK;
}

/* `draft` borrows its slices, and the call gets copies. */
static Call *call_copy(const Call *draft) {
    Call *call =
        malloc(sizeof *call + draft->id.size + draft->progress_token.size + draft->uri.size +
               draft->method_name.size + draft->tool.size + draft->address.size);

    if (!call)
        return NULL;

    char *storage = call->storage;
    *call = *draft;
    call->id = keep(&storage, draft->id);
    call->progress_token = keep(&storage, draft->progress_token);
    call->uri = keep(&storage, draft->uri);
    call->method_name = keep(&storage, draft->method_name);
    call->tool = keep(&storage, draft->tool);
    call->address = keep(&storage, draft->address);
    return call;
}

static void call_link(Call *call) {
    Session *session = call->session;
    Backend *b = call->backend;

    list_init(&call->node);
    list_append(&session->calls, &call->node);
    session->n_calls++;
    session->has_used_process = true;
    list_init(&call->backend_node);
    list_append(&b->calls, &call->backend_node);
    table_insert(&b->ids, &call->entry, ++b->last_id);
    b->n_calls++;
    session->server->pool->n_calls++;
    timer_init(&call->timer);
    timer_start(&call->timer, &session->server->call_timers);
    stream_hold(call->stream);

    b->process->use = MAX(b->process->use, use_of(call->method));
    if (call_is_work(call)) {
        b->n_working++;
        backend_touch(b);
    }
    if (call->method != METHOD_INITIALIZE && call->method != METHOD_PING)
        audience_note_call(b, session);
    if (call->method == METHOD_TOOL_CALL && b->handshake == HANDSHAKE_PASSED)
        session_set_state(session, STATE_HELD);
}

Call *call_new(Session *session, const Message *request, Stream *stream, uint32_t ticket) {
    bool has_tool = request->method == METHOD_TOOL_CALL;
    RecordName method, tool;
    Call *call = call_copy(&(Call){
        .backend = session->group->backend,
        .session = session,
        .stream = stream,
        .ticket = ticket,
        .method = request->method,
        .log_level = request->method == METHOD_SET_LEVEL
                         ? log_level_read(message_get(request, FIELD_LEVEL))
                         : LOG_LEVEL_NONE,
        .is_task = message_has(request, FIELD_TASK),
        .began = clock_now(),
        .id = message_get(request, FIELD_ID),
        .progress_token = message_get_id(request, FIELD_META_PROGRESS_TOKEN),
        .uri =
            request->method == METHOD_SUBSCRIBE && json_is_string(message_get(request, FIELD_URI))
                ? message_get(request, FIELD_URI)
                : SLICE_NONE,
        .method_name = record_name(request, FIELD_METHOD, &method),
        .tool = has_tool ? record_name(request, FIELD_NAME, &tool) : SLICE_NONE,
        .address = slice_of(session->address),
    });

    if (call)
        call_link(call);
    return call;
}

Call *call_find(Session *session, Slice id) {
    LIST_FOREACH(Call, call, &session->calls, node)
        if (id.data && slice_equal(call->id, id))
            return call;
    return NULL;
}

static void call_free(Call *call) {
    table_remove(&call->backend->ids, &call->entry);
    list_remove(&call->backend_node);
    list_remove(&call->node);
    free(call->doom);
    free(call);
}

void call_forget_task(Call *task) {
    task->session->n_tasks--;
    call_free(task);
}

void call_disown(Call *call) {
    if (call->stream)
        stream_release(TAKE_PTR(call->stream));
}

static void call_record(const Call *call, Outcome outcome, const char *cause) {
    const Session *session = call->session;
    usec_t duration = clock_now() - call->began;

    stats_count_call(&session->server->stats, outcome, duration);
    record_call(&(CallRecord){session->server,
                              session,
                              call->method_name,
                              call->tool,
                              {slice_of(session->user), call->address},
                              outcome_names[outcome],
                              cause,
                              duration});
}

/* `cause` is set if it is the relay that failed the call. */
static void call_finish(Call *call, Outcome outcome, const char *cause) {
    Session *session = call->session;
    Backend *b = call->backend;
    /* A task goes on after its call has been answered, and so does its progress. */
    bool lingers = outcome == OUTCOME_OK && call->is_task && call->progress_token.data;

    call_record(call, outcome, cause);
    call_disown(call);
    timer_stop(&call->timer);
    call->answered = true;
    if (call->uri.data && outcome != OUTCOME_OK)
        subscriptions_undo(session, call->uri);
    session->n_calls--;
    session_touch(session);
    b->n_calls--;
    b->n_working -= call_is_work(call);
    if (call_is_work(call) || b != b->group->backend)
        backend_touch(b);
    pool_note_call_ended(session->server->pool);

    if (!lingers) {
        call_free(call);
        return;
    }
    list_append(&session->tasks, &call->node);
    if (++session->n_tasks > TASKS_MAX)
        call_forget_task(LIST_FIRST(&session->tasks, Call, node));
}

/* Whether the session stands or falls with this call. */
static bool call_is_founding(const Call *call) {
    return call->method == METHOD_INITIALIZE && call->session->transport == TRANSPORT_STREAMABLE;
}

static void call_answer(Call *call, const Rope *answer, bool succeeded) {
    if (!succeeded && call_is_founding(call))
        stream_tell(call->stream, LINK_SESSION, 0, SLICE_NONE);
    if (call->stream)
        stream_answer(call->stream, call->ticket, call->id, answer);
}

static void call_fail(Call *call, Outcome outcome, const char *message) {
    int code = outcome == OUTCOME_TIMEOUT     ? JSONRPC_TIMEOUT
               : outcome == OUTCOME_BAD_REPLY ? JSONRPC_INTERNAL_ERROR
                                              : JSONRPC_SERVER_ERROR;
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, call->id, code, message);
    Rope answer = rope_of(buffer_slice(&error), NULL);
    /* Without it the debt stays, and the front pays it. */
    if (!error.failed)
        call_answer(call, &answer, false);
    call_finish(call, outcome, message);
}

static void call_tell_server_to_stop(Call *call, const char *reason) {
    AUTO_BUFFER Buffer text = {0};

    /* The specification does not allow it. */
    if (call->method == METHOD_INITIALIZE)
        return;
    jsonrpc_write_cancellation(&text, call->entry.key, reason);
    Rope cancellation = rope_of(buffer_slice(&text), NULL);
    if (!text.failed)
        backend_write(call->backend, &cancellation);
    audience_note_abandoned(call->backend, call->session);
}

void call_abort(Call *call, const Ending *ending, bool cancel) {
    Outcome outcome = ending->at_limit       ? OUTCOME_REFUSED
                      : ending->failed_start ? OUTCOME_START_FAILED
                                             : OUTCOME_CLOSED;

    if (cancel)
        call_tell_server_to_stop(call, "The client can no longer be answered");
    /* A status can tell the client to try again, for as long as none has been sent. */
    if (ending->at_limit && call->stream && call->stream->number == 0) {
        stream_refuse(call->stream, ending->message);
        call_finish(call, outcome, ending->message);
    } else
        call_fail(call, outcome, ending->message);
}

static Outcome outcome_of(const Message *reply) {
    if (!message_has(reply, FIELD_RESULT))
        return OUTCOME_SERVER_ERROR;
    return slice_is(message_get(reply, FIELD_RESULT_IS_ERROR), "true") ? OUTCOME_TOOL_ERROR
                                                                       : OUTCOME_OK;
}

/* `edit` may do nothing. */
static void call_pass_on(Call *call, const Message *reply, RopeEdit edit) {
    RopeEdit edits[] = {message_replace(reply, FIELD_ID, call->id), edit};
    Rope answer = message_edited(reply, edits, ELEMENTSOF(edits));

    call_answer(call, &answer, message_has(reply, FIELD_RESULT));
    call_finish(call, outcome_of(reply), NULL);
}

bool call_reply_to_initialize(Call *call, const Message *reply, Slice version) {
    Session *session = call->session;
    bool succeeded = message_has(reply, FIELD_RESULT);
    /* Nobody knows the id of a session whose client did not wait for it. */
    bool in_vain = call_is_founding(call) &&
                   (!succeeded || (!call->stream->exchange && call->stream->number == 0));

    if (succeeded && !in_vain)
        session_found(session, version);
    call_pass_on(call, reply, message_replace(reply, FIELD_RESULT_VERSION, version));
    if (in_vain)
        session_end(
            session,
            &(Ending){.message = succeeded
                                     ? "Connection closed: the client has gone"
                                     : "Connection closed: the server refused to initialize"});
    return !in_vain;
}

bool call_reply(Call *call, const Message *reply) {
    Backend *b = call->backend;

    if (call->answered)
        return true;
    process_set_running(b->process);
    if (call->method == METHOD_INITIALIZE)
        return call_reply_to_initialize(call, reply, message_get(reply, FIELD_RESULT_VERSION));

    if (call->log_level != LOG_LEVEL_NONE && message_has(reply, FIELD_RESULT)) {
        b->log_level = call->log_level;
        session_set_log_level(call->session, call->log_level);
    }
    call_pass_on(call, reply, (RopeEdit){0});
    return true;
}

void call_progress(Call *call, const Message *notification) {
    Session *session = call->session;
    RopeEdit edit = message_replace(notification, FIELD_PROGRESS_TOKEN, call->progress_token);
    Rope progress = message_edited(notification, &edit, 1);

    if (!call->progress_token.data)
        return;
    if (call->answered)
        backend_touch(call->backend);
    else if (!call->doom)
        timer_start(&call->timer, &session->server->call_timers);

    if (stream_takes_news(call->stream))
        stream_send(call->stream, &progress);
    else if (session->main && (call->stream || call->answered))
        stream_send(session->main, &progress);
}

void call_cancel(Call *call, const Message *notification) {
    Decimal digits;
    RopeEdit edit =
        message_replace(notification, FIELD_REQUEST_ID, decimal_format(&digits, call->entry.key));
    Rope cancellation = message_edited(notification, &edit, 1);

    if (call->method == METHOD_INITIALIZE)
        return;
    backend_write(call->backend, &cancellation);
    audience_note_abandoned(call->backend, call->session);
    stream_tell(call->stream, LINK_FORGIVE, call->ticket, SLICE_NONE);
    call_finish(call, OUTCOME_CANCELLED, NULL);
}

void call_doom(Call *call, const char *why) {
    if (call->answered || call->doom)
        return;
    call->doom = strdup(why);
    timer_start(&call->timer, &call->session->server->pool->doomed_calls);
}

void call_on_timeout(Timer *timer) {
    Call *call = CONTAINER_OF(timer, Call, timer);
    Session *session = call->session;
    const ServerConfig *config = session->server->config;
    bool founding = call_is_founding(call);
    AUTO_BUFFER Buffer message = {0};

    /* Until the server has started, startTimeout applies. */
    if (!call->doom && !call->backend->process->has_worked && config->start_timeout > 0) {
        timer_start(timer, &session->server->call_timers);
        return;
    }

    if (call->doom)
        buffer_printf(&message, "The reply of server \"%s\" cannot be passed on: %s", config->name,
                      call->doom);
    else
        buffer_printf(
            &message,
            "Request timed out: server \"%s\" did not answer within %g s (requestTimeout)",
            config->name, usec_to_seconds(config->request_timeout));
    stats_note_error(&session->server->stats, buffer_string(&message));

    if (!call->doom)
        call_tell_server_to_stop(call, "The request timed out");
    call_fail(call, call->doom ? OUTCOME_BAD_REPLY : OUTCOME_TIMEOUT, buffer_string(&message));
    if (founding)
        session_end(session, &(Ending){.message = buffer_string(&message)});
}
