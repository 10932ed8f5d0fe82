/* Passes a call to its server and the reply back, each in the era that its receiver speaks. */
#include "lib/backend/server-task.h"
#include "lib/base/text.h"
#include "lib/era/era-private.h"
#include "lib/era/legacy-result.h"
#include "lib/era/to-legacy.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/roots.h"

static void hide_roots(Splice *s, const Translator *t) {
    RopeEdit edits[2];

    if (settings_of(t)->client_roots)
        return;
    roots_hide_capability(s->message, edits);
    splice_add(s, edits[0]);
    splice_add(s, edits[1]);
}

static bool offers_logging(const Translator *t) {
    return jtext_find(t->handshake.capabilities, "logging").data;
}

/* A client with a session expects log messages unless it says otherwise. */
static LogLevel log_level_for(const Translator *t, const ClientInfo *client) {
    return offers_logging(t) ? client->log_level ?: log_level_parse(SLICE("info")) : LOG_LEVEL_NONE;
}

static void put_traceparent(Splice *s, Slice traceparent) {
    Slice params = message_get(s->message, FIELD_PARAMS),
          old = jtext_find(message_get(s->message, FIELD_META), META_TRACEPARENT);
    AUTO_BUFFER Buffer member = {0};

    if (old.data) {
        buffer_append(splice_replace(s, old), traceparent);
    } else if (!params.data || jtext_is_object(params)) {
        jwrite_to(&member, J_RAW(META_TRACEPARENT, traceparent));
        splice_prepend_params(s, SLICE_NONE, buffer_slice(&member));
        s->text.failed |= member.failed;
    }
}

static void write_request(Call *call, const Message *m, Slice responses, Slice state) {
    const ClientInfo *client = client_info(call_client(call));
    const Translator *t = translator_of_call(call);
    AUTO_SPLICE Splice s;
    Decimal digits;
    Slice id = decimal_format(&digits, call_our_id(call));
    Slice token = call_info(call)->progress_token.data ? id : SLICE_NONE;
    const TraceContext *context = &call_info(call)->trace.context;
    TraceText text;
    Slice traceparent = trace_is_set(context) ? trace_format(context, &text) : SLICE_NONE;
    Rope rope;

    splice_init(&s, m);
    splice_add(&s, message_replace(m, FIELD_ID, id));
    if (client->is_stateless == t->is_modern) {
        hide_roots(&s, t);
        if (token.data)
            splice_add(&s, message_replace(m, FIELD_META_PROGRESS_TOKEN, token));
        if (traceparent.data)
            put_traceparent(&s, traceparent);
    } else if (t->is_modern) {
        to_modern_request(&s, &(ModernCall){slice_of(client->handshake),
                                            settings_of(t)->client_roots, log_level_for(t, client),
                                            token, responses, state, traceparent});
    } else
        to_legacy_request(&s, token, traceparent);

    if (splice_finish(&s, &rope))
        call_send(call, &rope);
    else
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
}

/* A legacy server has one log level for all clients, so use the lowest and filter per client. */
static void lower_log_level(Translator *t, LogLevel level) {
    if (level != LOG_LEVEL_NONE && (t->log_level == LOG_LEVEL_NONE || level < t->log_level) &&
        offers_logging(t))
        internal_request_set_log_level(t, level);
}

/* Some clients go from "initialize" straight to their calls, which some servers then refuse. */
static void confirm_handshake(Translator *t, const ClientInfo *client, Method method) {
    Rope initialized = rope_of(JSONRPC_INITIALIZED, NULL);
    Handshake *h = &t->handshake;

    if (method == METHOD_INITIALIZE) {
        h->is_confirmed = false;
    } else if (!h->init_result && !h->is_confirmed && client->is_initialized &&
               method != METHOD_PING) {
        h->is_confirmed = true;
        backend_write(t->backend, &initialized);
    }
}

static bool leaves_lists_alone(Method method) {
    return method_only_asks(method) || method == METHOD_PING || method == METHOD_SET_LEVEL ||
           method == METHOD_LISTEN;
}

void translator_await_tools(Call *call, const Message *request, const char *failure) {
    Translator *t = translator_of_call(call);
    KeptMessage *kept = call_keep_request(call, request);

    if (kept)
        list_append(&t->lists.awaiting_tools, &kept->node);
    t->lists.failure = failure;
    list_fetch_begin(t, LIST_BIT(LIST_TOOLS));
}

static void write_call(Translator *t, Call *call, const Message *request) {
    const ClientInfo *info = client_info(call_client(call));
    bool may_be_needed =
        request->method == METHOD_INITIALIZE ||
        (info->is_stateless != t->is_modern && method_takes_input(request->method));

    confirm_handshake(t, info, request->method);
    if (!call_may_write(call, request))
        return;

    CLEANUP(kept_message_free) KeptMessage *spent = may_be_needed ? NULL : call_take_request(call);
    if (may_be_needed && !call_keep_request(call, request))
        return;
    t->lists.has_had_call |= !leaves_lists_alone(request->method);

    if (t->listen.is_outdated)
        upstream_listen_refresh(t);
    if (!t->is_modern && group_is_shared(t->group))
        lower_log_level(t, info->log_level);
    write_request(call, request, SLICE_NONE, SLICE_NONE);
}

static void send_call(Translator *t, Call *call, const Message *request) {
    Client *client = call_client(call);
    const ClientInfo *info = client_info(client);

    /* A client of HTTP+SSE may skip the handshake, and then the relay's own stands for it. */
    if (!info->is_initialized && !info->is_stateless && t->handshake.init_result &&
        request->method != METHOD_INITIALIZE)
        client_note_initialized(client, NULL, SLICE("\"" REVISION_HTTP_SSE "\""));
    if (!local_answer(call, request) && !call_queue_add_if_busy(call, request))
        write_call(t, call, request);
}

void forward_after_tools(Translator *t) {
    if (t->lists.fetches[LIST_TOOLS].id != 0)
        return;
    for (KeptMessage *kept; (kept = LIST_FIRST(&t->lists.awaiting_tools, KeptMessage, node));) {
        list_remove(&kept->node);
        if (!t->lists.knows_tools)
            call_fail(kept->owner, OUTCOME_SERVER_ERROR, t->lists.failure);
        else if (!call_queue_add_if_busy(kept->owner, &kept->message))
            write_call(t, kept->owner, &kept->message);
    }
}

void forward_on_turn(Timer *timer) {
    Translator *t = CONTAINER_OF(timer, Translator, queue.next);

    for (Call *call; (call = call_queue_take_next(t));)
        write_call(t, call, call_request(call));
}

void forward_on_elicitation(Timer *timer) {
    Call *call = url_elicitation_release(timer);

    if (!call_queue_add_if_busy(call, call_request(call)))
        write_call(translator_of_call(call), call, call_request(call));
}

void forward_when_ready(Call *call, const Message *request) {
    Translator *t = translator_of_call(call);
    KeptMessage *kept;

    if (handshake_is_done(t))
        send_call(t, call, request);
    else if ((kept = call_keep_request(call, request)))
        list_append(&t->postponed, &kept->node);
}

void client_request_forward(Translator *t, Call *call, const Message *request) {
    call_attach(call, t->backend);
    forward_when_ready(call, request);
}

void forward_retry(Call *call, Slice responses, Slice state) {
    call_take_new_id(call);
    write_request(call, call_request(call), responses, state);
}

void forward_notification(Translator *t, const Message *m) {
    AUTO_SPLICE Splice s;
    KeptMessage *kept;
    Rope rope;

    splice_init(&s, m);
    if (!handshake_is_done(t)) {
        if (!(kept = kept_message_new(m)))
            return;
        list_append(&t->postponed, &kept->node);
        t->postponed_size += sizeof *kept + message_get(m, FIELD_WHOLE).size;
        return;
    }
    if (t->is_modern && (m->method == METHOD_ROOTS_CHANGED || m->method == METHOD_PROGRESS))
        return;

    t->handshake.is_confirmed |= m->method == METHOD_INITIALIZED;
    t->lists.has_had_call |= m->method != METHOD_INITIALIZED;

    hide_roots(&s, t);
    if (splice_finish(&s, &rope))
        backend_write(t->backend, &rope);
    backend_touch(t->backend);
}

void forward_postponed(Translator *t) {
    t->postponed_size = 0;
    for (KeptMessage *kept; (kept = LIST_FIRST(&t->postponed, KeptMessage, node));) {
        list_remove(&kept->node);
        if (kept->owner) {
            send_call(t, kept->owner, &kept->message);
            continue;
        }
        forward_notification(t, &kept->message);
        kept_message_free(&kept);
    }
}

static Outcome outcome_of(const Message *reply) {
    if (!message_has(reply, FIELD_RESULT))
        return OUTCOME_SERVER_ERROR;
    return slice_is(message_get(reply, FIELD_RESULT_IS_ERROR), "true") ? OUTCOME_TOOL_ERROR
                                                                       : OUTCOME_OK;
}

/* Updates the relay's own state from a result. */
static void note_result(Translator *t, Call *call, const Message *reply) {
    const CallInfo *info = call_info(call);
    Client *client = call_client(call);

    if (info->method == METHOD_INITIALIZE)
        client_note_initialized(client, call, message_get(reply, FIELD_RESULT_VERSION));
    else if (info->log_level != LOG_LEVEL_NONE)
        client_set_log_level(client, info->log_level);
    else if (!client_info(client)->is_stateless)
        return;
    else if (info->method == METHOD_TOOLS_LIST)
        param_rules_update(&t->lists.param_rules, message_get(reply, FIELD_RESULT));
    else if (t->is_modern && message_asks_for_input(reply))
        request_state_add(t, client, message_get(reply, FIELD_RESULT_STATE));
}

static void pass_reply(Call *call, const Message *reply, const char *lacking) {
    Translator *t = translator_of_call(call);
    const CallInfo *info = call_info(call);
    bool is_translated = call_is_translated(call);
    int code = jsonrpc_error_code(reply);
    AUTO_SPLICE Splice s;
    Rope rope;

    splice_init(&s, reply);
    server_task_note_reply(call, reply);
    list_fetch_note_reply(call, reply);
    if (message_has(reply, FIELD_RESULT))
        note_result(t, call, reply);

    splice_add(&s, message_replace(reply, FIELD_ID, info->id));
    if (info->method == METHOD_LISTEN)
        splice_add(&s, message_replace(reply, FIELD_RESULT_SUBSCRIPTION, info->id));
    if (is_translated && t->is_modern)
        to_modern_reply(&s, info->method);
    else if (is_translated)
        code = to_legacy_reply(
            &s, &(LegacyCall){info->method, t->handshake.server_info, call_request(call), lacking});
    call_edit_reply(call, &s);

    if (splice_finish(&s, &rope))
        call_answer(call, &rope, outcome_of(reply), code);
    else
        call_fail(call, OUTCOME_BAD_REPLY, CALL_NO_MEMORY);
}

void forward_reply(Call *call, const Message *reply, const char *lacking) {
    const ClientInfo *client = client_info(call_client(call));
    Message m = *reply;
    CLEANUP(envelope_free)
    Envelope *repaired =
        client->is_stateless
            ? NULL
            : legacy_result_repair(&m, call_info(call)->method, translator_of_call(call)->is_modern,
                                   slice_of(client->handshake));
    CLEANUP(envelope_free) Envelope *rewritten = call_rewrite_reply(call, &m);

    pass_reply(call, &m, lacking);
}
