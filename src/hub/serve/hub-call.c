#include <stdarg.h>
#include <stdio.h>

#include "hub/serve/serve-private.h"
#include "hub/views/view-sync.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"

static Slice id_of(const HubCall *call) {
    return message_get(hub_call_request(call), FIELD_ID);
}

static void hub_call_free(HubCall *call, bool is_aborted) {
    if (call->ops->clear)
        call->ops->clear(call, is_aborted);
    list_remove(&call->waiter.node);
    list_remove(&call->node);
    kept_message_free(&call->kept);
    pending_free(call->pending);
    counted_free(call);
}

static void on_wake(ViewWaiter *w) {
    HubCall *call = CONTAINER_OF(w, HubCall, waiter);

    call->ops->advance(call);
}

void named_hub_note_refused_call(NamedHub *named_hub, const HubMember *member, Outcome outcome,
                                 CallLogEntry entry) {
    Slice name = slice_of(member ? member->entry.name : named_hub->name);
    LogSource source = {name.data,
                        {{"MCP_SERVER", name}, {"MCP_HUB", slice_of(named_hub->name)}},
                        named_hub->log.limit};

    entry.method = SLICE("tools/call");
    entry.outcome = outcome_name(outcome);
    call_log_write(&source, named_hub->hub->shared.audit, &entry);
    named_hub->log.limit = source.limit;

    SessionIdText id;
    CallRecord record =
        call_record_of(name.data, &entry, outcome,
                       named_hub->hub->shared.audit && slice_is(entry.method, "tools/call"), &id);
    recorder_add(&named_hub->hub->recorder, &record);
    recorder_flush(&named_hub->hub->recorder);
}

void hub_call_begin(HubSession *s, Post *post, const HubCallOps *ops, const Message *request) {
    CLEANUP(kept_message_free) KeptMessage *kept = kept_message_new(request);
    HubCall *call = kept ? counted_malloc(ops->size) : NULL;
    PendingRequest *pending = call ? pending_new(post, request) : NULL;

    if (!pending) {
        counted_free(call);
        post_answer(post, request, JSONRPC_INTERNAL_ERROR, NO_MEMORY);
        return;
    }
    memset(call, 0, ops->size);
    *call = (HubCall){ops, s, .pending = pending, .kept = TAKE_PTR(kept),
                      .can_stream = exchange_head(post->exchange)->can_stream ||
                                    session_info(s->session)->transport == TRANSPORT_SSE};
    trace_parse(post->traceparent, &call->trace);
    pending_set_owner(pending, call);
    waiter_init(&call->waiter, on_wake);
    list_init(&call->node);
    list_append(&s->calls, &call->node);
    if (!ops->is_long_lived)
        pending_delay_restart(pending, s->named_hub->hub->fronts);
    ops->advance(call);
}

/* A list that lacks a member would pass for whole, so overload is an error instead. */
static bool refuse_if_overloaded(HubCall *call, unsigned lists) {
    MEMBER_STATES_FOREACH(state, hub_call_view(call))
        if (state->overloaded & lists) {
            hub_call_refuse(call, JSONRPC_INTERNAL_ERROR,
                            "Unavailable: the relay is too busy to list what \"%s\" has. Try again",
                            state->member->entry.name);
            return true;
        }
    return false;
}

bool hub_call_await(HubCall *call, unsigned parts, Freshness freshness) {
    View *v = hub_call_view(call);
    bool waits = views_await_catalogs(v->views);

    view_update_members(v);
    if (call->fetched == 0 && !call->ops->is_urgent && !views_await_turn(v->views, &call->waiter))
        return false;
    MEMBER_STATES_FOREACH(state, v) {
        /* Also ask a member that has joined while the call was waiting. */
        unsigned unasked =
            parts & ~(state->current | state->failed | state->late | state->overloaded);

        member_state_fetch(state, parts & ~call->fetched, freshness);
        for (ListKind part = 0; part < PARTS; part++)
            if ((unasked & call->fetched & LIST_BIT(part)) && !state->listings[part])
                member_state_fetch(state, LIST_BIT(part), FETCH_IF_OUTDATED);
        waits |= member_state_is_awaited(state, parts);
    }
    call->fetched |= parts;
    if (waits)
        view_wait(v, &call->waiter);
    return !waits && !refuse_if_overloaded(call, parts & LISTS_ALL);
}

void hub_call_answer(HubCall *call, const Rope *reply, int code) {
    pending_answer(call->pending, reply, hub_call_is_stateless(call) ? code : 0);
    hub_call_free(call, false);
}

JsonWriter hub_call_begin_result(const HubCall *call, Buffer *out) {
    JsonWriter w = {out};

    jwrite(&w, J_BEGIN_OBJECT(NULL), J_STRING("jsonrpc", "2.0"), J_RAW("id", id_of(call)),
           J_BEGIN_OBJECT("result"));
    if (hub_call_is_stateless(call))
        jwrite(&w, J_STRING("resultType", "complete"),
               J_OBJECT("_meta", J_RELAY_INFO(META_SERVER_INFO)),
               J_IF(method_only_asks(hub_call_request(call)->method), J_NO_CACHING));
    return w;
}

void hub_call_end_result_with(HubCall *call, JsonWriter *w, size_t offset, Blob *shared) {
    size_t max = call->s->named_hub->hub->shared.max_message_size;

    jwrite(w, J_END_OBJECT, J_END_OBJECT);
    if (w->out->size + blob_slice(shared).size > max) {
        hub_call_refuse(call, JSONRPC_INTERNAL_ERROR,
                        "The answer is larger than %zu bytes (maxMessageSize)", max);
        return;
    }

    Rope reply = jsonrpc_reply_or_no_memory(w->out, id_of(call));
    Slice own = buffer_slice(w->out), inserted = blob_slice(shared);
    if (!w->out->failed && inserted.size > 0)
        reply = (Rope){{slice_head(own, offset), inserted, slice_skip(own, offset)},
                       3,
                       own.size + inserted.size,
                       shared};
    hub_call_answer(call, &reply, 0);
}

void hub_call_end_result(HubCall *call, JsonWriter *w) {
    hub_call_end_result_with(call, w, 0, NULL);
}

static void end_with_error(HubCall *call, int code, const char *message, bool is_aborted) {
    AUTO_BUFFER Buffer error = {0};

    call->failure = message;
    jsonrpc_write_error(&error, id_of(call), code, message);

    Rope reply = jsonrpc_reply_or_no_memory(&error, id_of(call));
    pending_answer(call->pending, &reply, hub_call_is_stateless(call) ? code : 0);
    hub_call_free(call, is_aborted);
}

void hub_call_refuse(HubCall *call, int code, const char *format, ...) {
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    end_with_error(call, code, message, false);
}

static int failure_code(const HubCall *call) {
    return hub_call_is_stateless(call) ? JSONRPC_INTERNAL_ERROR : JSONRPC_SERVER_ERROR;
}

void hub_call_fail(HubCall *call, const char *message) {
    end_with_error(call, failure_code(call), message, false);
}

void hub_call_abort(HubCall *call, const char *message) {
    end_with_error(call, failure_code(call), message, true);
}

void hub_call_cancel(HubCall *call, const Message *notification) {
    if (notification && call->ops->cancel)
        call->ops->cancel(call, notification);
    pending_cancel(call->pending);
    hub_call_free(call, false);
}
