#include "pool/forward.h"

#include "base/text.h"
#include "era/to-legacy.h"
#include "era/to-modern.h"
#include "pool/feed.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/parking.h"
#include "pool/pin.h"
#include "pool/roots.h"
#include "pool/round.h"
#include "pool/server.h"
#include "pool/settle.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

static bool is_translated(const Call *call) {
    return session_is_stateless(call->session) != call->backend->is_modern;
}

static void hide_roots(Splice *s, const Backend *b) {
    RopeEdit edits[2];

    if (b->group->server->config->client_roots)
        return;
    roots_hide_capability(s->message, edits);
    splice_add(s, edits[0]);
    splice_add(s, edits[1]);
}

/* A client with a session expects log messages unless it says otherwise. */
static LogLevel log_level_for(const Call *call) {
    return json_find(call->backend->handshake.capabilities, "logging").data
               ? call->session->log_level ?: log_level_parse(SLICE("info"))
               : LOG_LEVEL_NONE;
}

static void write_request(Call *call, const Message *m, Slice responses, Slice state) {
    Backend *b = call->backend;
    AUTO_SPLICE Splice s;
    Decimal digits;
    Slice id = decimal_format(&digits, call->entry.key);
    /* The id serves as the progress token too. */
    Slice token = call->progress_token.data ? id : SLICE_NONE;
    Rope rope;

    splice_init(&s, m);
    splice_add(&s, message_replace(m, FIELD_ID, id));
    if (!is_translated(call)) {
        hide_roots(&s, b);
        if (token.data)
            splice_add(&s, message_replace(m, FIELD_META_PROGRESS_TOKEN, token));
    } else if (b->is_modern) {
        to_modern_request(&s, &(ModernCall){slice_of(call->session->handshake),
                                            b->group->server->config->client_roots,
                                            log_level_for(call), token, responses, state});
    } else
        to_legacy_request(&s, token);

    if (!splice_finish(&s, &rope)) {
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
        return;
    }
    process_write(b->process, &rope);
    call_note_sent(call);
}

/* An old server has one level for all, and each call gets only what it has asked for. */
static void lower_log_level(Backend *b, LogLevel level) {
    if (level == LOG_LEVEL_NONE || (b->log_level != LOG_LEVEL_NONE && level >= b->log_level) ||
        !json_find(b->handshake.capabilities, "logging").data)
        return;
    b->log_level = level;
    backend_request_with(b, "logging/setLevel", "level", log_level_name(level));
}

static bool keep_request(Call *call, const Message *request) {
    if (call->request || (call->request = parcel_new(request))) {
        call->request->call = call;
        return true;
    }
    call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    return false;
}

static void send_call(Call *call, const Message *request) {
    Session *session = call->session;
    Backend *b = call->backend;
    bool may_be_needed = call->method == METHOD_INITIALIZE ||
                         (is_translated(call) && method_takes_input(call->method));
    CLEANUP(parcel_free) Parcel *spent = may_be_needed ? NULL : TAKE_PTR(call->request);

    if (!session->founded && !session_is_stateless(session) && b->handshake.greeting &&
        call->method != METHOD_INITIALIZE)
        session_found(session, SLICE("\"" REVISION_HTTP_SSE "\""));
    if (settle(call, request) || (may_be_needed && !keep_request(call, request)))
        return;

    if (b->feed.is_outdated)
        feed_refresh(b);
    if (group_is_shared(b->group) && !b->is_modern)
        lower_log_level(b, session->log_level);
    write_request(call, request, SLICE_NONE, SLICE_NONE);
}

void forward_call(Call *call, const Message *request) {
    if (backend_is_ready(call->backend))
        send_call(call, request);
    else if (keep_request(call, request))
        list_append(&call->backend->postponed, &call->request->node);
}

void forward_retry(Call *call, Slice responses, Slice state) {
    call_take_new_id(call);
    write_request(call, &call->request->message, responses, state);
}

void forward_notification(Backend *b, const Message *m) {
    AUTO_SPLICE Splice s;
    Parcel *parcel;
    Rope rope;

    splice_init(&s, m);
    if (!backend_is_ready(b)) {
        if ((parcel = parcel_new(m)))
            list_append(&b->postponed, &parcel->node);
        return;
    }
    if (b->is_modern && (m->method == METHOD_ROOTS_CHANGED || m->method == METHOD_PROGRESS))
        return;

    hide_roots(&s, b);
    if (splice_finish(&s, &rope))
        process_write(b->process, &rope);
    backend_touch(b);
}

void forward_postponed(Backend *b) {
    for (Parcel *parcel; (parcel = LIST_FIRST(&b->postponed, Parcel, node));) {
        list_remove(&parcel->node);
        if (parcel->call) {
            send_call(parcel->call, &parcel->message);
            continue;
        }
        forward_notification(b, &parcel->message);
        parcel_free(&parcel);
    }
}

static Outcome outcome_of(const Message *reply) {
    if (!message_has(reply, FIELD_RESULT))
        return OUTCOME_SERVER_ERROR;
    return slice_is(message_get(reply, FIELD_RESULT_IS_ERROR), "true") ? OUTCOME_TOOL_ERROR
                                                                       : OUTCOME_OK;
}

/* What the relay itself has to know of a result. */
static void note_result(Call *call, const Message *reply) {
    Backend *b = call->backend;

    if (call->method == METHOD_INITIALIZE) {
        call_found_session(call, message_get(reply, FIELD_RESULT_VERSION));
    } else if (call->log_level != LOG_LEVEL_NONE) {
        session_set_log_level(call->session, call->log_level);
    } else if (call->method == METHOD_TOOLS_LIST && b->group->is_stateless) {
        param_rules_learn(&b->param_rules, message_get(reply, FIELD_RESULT));
    } else if (b->is_modern && b->group->is_stateless && message_asks_for_input(reply))
        pin_add(b, call->session, message_get(reply, FIELD_RESULT_STATE));
}

static void apply_policy(const Call *call, Splice *s) {
    const AccessConfig *access = &call->session->server->config->access;

    if (call->method == METHOD_TOOLS_LIST) {
        Caller caller = session_caller(call->session);

        access_filter_tools(access, &caller, s);
    }
    access_keep_private(access, s);
}

void forward_reply(Call *call, const Message *reply) {
    Backend *b = call->backend;
    int code = jsonrpc_error_code(reply);
    AUTO_SPLICE Splice s;
    Rope rope;

    splice_init(&s, reply);
    if (parking_keep_reply(call, reply) ||
        (is_translated(call) && b->is_modern && round_begin(call, reply)))
        return;
    if (message_has(reply, FIELD_RESULT))
        note_result(call, reply);

    splice_add(&s, message_replace(reply, FIELD_ID, call->id));
    if (call->method == METHOD_LISTEN)
        splice_add(&s, message_replace(reply, FIELD_RESULT_SUBSCRIPTION, call->id));
    if (is_translated(call) && b->is_modern)
        to_modern_reply(&s, call->method);
    else if (is_translated(call))
        code = to_legacy_reply(&s, &(LegacyCall){call->method, b->handshake.server_info,
                                                 call->request ? &call->request->message : NULL,
                                                 call->lacking});
    apply_policy(call, &s);

    if (splice_finish(&s, &rope))
        call_answer(call, &rope, outcome_of(reply), code);
    else
        call_fail(call, OUTCOME_BAD_REPLY, CALL_NO_MEMORY);
}
