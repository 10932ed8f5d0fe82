/* Dispatches each line from a server: replies, requests, notifications and malformed output. */
#include <inttypes.h>

#include "lib/backend/notice.h"
#include "lib/backend/server-task.h"
#include "lib/base/text.h"
#include "lib/era/client-message.h"
#include "lib/era/era-private.h"
#include "lib/era/listen-filter.h"
#include "lib/era/to-legacy.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"
#include "lib/mcp/revision.h"
#include "lib/mcp/roots.h"

#define EARLY_SIZE_MAX (16 * KIB)

static Call *find_call(const Translator *t, Slice id) {
    return call_find_in_backend(t->backend, jsonrpc_parse_own_id(id));
}

static bool is_listen(const Call *call) {
    return call && call_info(call)->method == METHOD_LISTEN;
}

/* The relay's handshake offers a shared process every capability, so check the client's own. */
static bool lacks_capability(const Client *client, const Message *m) {
    Slice handshake = slice_of(client_info(client)->handshake);

    return !handshake.data ||
           ((m->method == METHOD_SAMPLING || m->method == METHOD_ELICITATION ||
             m->method == METHOD_ROOTS_LIST) &&
            to_legacy_missing_capabilities(m->method, message_get(m, FIELD_PARAMS),
                                           jtext_find(handshake, "capabilities")));
}

/* Returns why the request cannot be sent to the client, or NULL. */
static const char *ask_client(Translator *t, Client *client, const Message *m) {
    Call *call = call_first_of_client(client);

    if (client_info(client)->is_stateless)
        return call ? parked_call_add_request(call, m) : ATTRIBUTION_UNKNOWN;

    if (group_is_shared(t->group) && lacks_capability(client, m))
        return "it has not declared that capability";

    ServerRequest *request = server_request_new(t->backend, client, message_get(m, FIELD_ID));
    if (!request)
        return SERVER_REQUEST_TOO_MANY;

    Decimal digits;
    RopeEdit edit =
        message_replace(m, FIELD_ID, decimal_format(&digits, server_request_our_id(request)));
    Rope rewritten = message_edited(m, &edit, 1);
    if ((m->method == METHOD_PING ? server_request_send_ping : server_request_send)(request,
                                                                                    &rewritten))
        return NULL;
    server_request_free(request);
    return SERVER_REQUEST_NO_STREAM;
}

/* Some servers exit if a ping fails, so the relay answers whenever the client cannot. */
static void on_ping(Translator *t, const Message *m) {
    Client *client = group_is_shared(t->group) || settings_of(t)->is_removed
                         ? NULL
                         : group_next_client(t->group, NULL);

    if (!client || ask_client(t, client, m))
        server_request_write_result(t->backend, message_get(m, FIELD_ID), SLICE("{}"));
}

static void on_request(Translator *t, const Message *m) {
    Slice id = message_get(m, FIELD_ID);
    const char *refusal = NULL;
    Client *client;

    if (m->method == METHOD_PING)
        on_ping(t, m);
    else if (m->method == METHOD_ROOTS_LIST && !settings_of(t)->client_roots)
        server_request_write_error(t->backend, id, JSONRPC_METHOD_NOT_FOUND, ROOTS_REFUSAL);
    else if (settings_of(t)->is_removed)
        refusal = SERVER_REQUEST_REMOVED;
    else if (t->is_modern && group_is_stateless(t->group))
        refusal = "a server of " REVISION_STATELESS " sends no requests";
    else if (!(client = attribution_find(t->backend, m, t->is_modern)))
        refusal = ATTRIBUTION_UNKNOWN;
    else if (!(refusal = ask_client(t, client, m)))
        t->lists.has_had_call = true;
    if (refusal)
        server_request_write_error(t->backend, id, JSONRPC_SERVER_ERROR, refusal);
}

/* A change of a list or a resource, for a session's GET or a listen. */
static void tell_of_change(Client *client, const Message *m) {
    Call *call = call_first_of_client(client);
    RopeEdit edit = message_remove(m, FIELD_META_SUBSCRIPTION);
    Rope rope = message_edited(m, &edit, 1);

    /* A client that has no session gets nothing that is not about its own call. */
    if (!client_info(client)->is_stateless && !client_info(client)->has_session)
        return;
    if (!client_info(client)->is_stateless)
        client_notify(client,
                      m->method == METHOD_LIST_CHANGED
                          ? SUBJECT_TOOLS + (Subject)__builtin_ctz(listen_list_changed_by(m))
                          : SUBJECT_CLIENT,
                      &rope);
    else if (call && call_state(call) == CALL_SERVED_HERE)
        listen_deliver(call, m);
}

void client_notify_changed_list(Client *client, ListKind kind) {
    AUTO_BUFFER Buffer text = {0};
    Call *call = call_first_of_client(client);
    Message m;

    list_write_change(&text, kind, SLICE_NONE);
    CLEANUP(envelope_free) Envelope *envelope = message_rewrite(&m, &text);
    if (envelope && !client_info(client)->is_stateless)
        tell_of_change(client, &m);
    else if (envelope && is_listen(call) && listen_asks_for(call, &m))
        listen_deliver(call, &m);
}

static void tell_all(Group *g, const Message *m) {
    notice_send(g, m, NULL, tell_of_change);
}

/* A shared process logs at the lowest level that anyone wants. */
static bool wants_log(const Client *client, const Message *m) {
    LogLevel level = log_level_read(message_get(m, FIELD_LEVEL));
    const ClientInfo *info = client_info(client);

    if (info->is_stateless && info->log_level == LOG_LEVEL_NONE)
        return false;
    return !group_is_shared(client_group(client)) || level == LOG_LEVEL_NONE ||
           level >= info->log_level;
}

/* Handles a notification that does not identify its client. */
static void on_unaddressed(Translator *t, const Message *m, const LineReader *line, Client *known) {
    Rope whole = message_edited(m, NULL, 0);
    Client *client = known ?: attribution_find(t->backend, m, t->is_modern);

    if (client && m->method != METHOD_LOG)
        client_notify(client, SUBJECT_CLIENT, &whole);
    else if (client && wants_log(client, m))
        client_notify(client, SUBJECT_ANY_CALL, &whole);
    else if (client)
        return;
    else if (m->method != METHOD_LOG && group_sharing(t->group) == SHARING_ONE_USER &&
             !group_is_stateless(t->group))
        tell_all(t->group, m);
    else if (line)
        t->ops->dropped(t->owner, "for no one client of a shared process", line);
}

static void on_progress(Translator *t, const Message *m) {
    Call *call = find_call(t, message_get(m, FIELD_PROGRESS_TOKEN));

    if (call && call_info(call)->progress_token.data && call_step(call, CALL_ON_PROGRESS) &&
        (!t->is_modern || call_is_stateless(call) || input_round_admits_progress(call, m)))
        call_pass_progress(call, m);
}

static void on_cancelled(Translator *t, const Message *m) {
    Slice id = message_get(m, FIELD_REQUEST_ID);
    Call *call = find_call(t, id);

    /* A modern server cancels nothing but listens, which are the client's requests. */
    if (!t->is_modern)
        server_request_cancel(t->backend, m);
    else if (is_listen(call))
        listen_end(call);
    else
        upstream_listen_note_end(t, jsonrpc_parse_own_id(id));
}

static void on_notification(Translator *t, const Message *m, const LineReader *line) {
    Slice subscription = t->is_modern ? message_get(m, FIELD_META_SUBSCRIPTION) : SLICE_NONE;
    Call *call = subscription.data ? find_call(t, subscription) : NULL;

    Client *tasks_client =
        m->method == METHOD_TASK_STATUS ? server_task_note_status(t->backend, m) : NULL;

    if (m->method == METHOD_LIST_CHANGED) {
        list_fetch_note_change(t, lists_changed_by(m));
        if (t->ops->lists_changed)
            t->ops->lists_changed(t->owner, lists_changed_by(m));
    }

    if (m->method == METHOD_ELICITATION_COMPLETE && t->lists.has_stateless_clients)
        url_elicitation_note_complete(t);
    if (m->method == METHOD_ELICITATION_COMPLETE && group_is_stateless(t->group))
        return;

    if (m->method == METHOD_PROGRESS)
        on_progress(t, m);
    else if (m->method == METHOD_CANCELLED)
        on_cancelled(t, m);
    else if (is_listen(call))
        listen_deliver(call, m);
    else if (subscription.data && !upstream_listen_take(t, jsonrpc_parse_own_id(subscription), m))
        return;
    else if (m->method == METHOD_LIST_CHANGED)
        tell_all(t->group, m);
    else if (m->method == METHOD_RESOURCE_UPDATED && (group_is_shared(t->group) || t->is_modern))
        subscription_deliver(t->group, m, tell_of_change);
    else
        on_unaddressed(t, m, line, tasks_client);
}

/* Some clients take the first message on their stream for the answer to "initialize". */
static bool is_early(const Translator *t) {
    return !backend_has_worked(t->backend) || !handshake_is_done(t);
}

/* Between a server's answer and the end of the handshake, a list change must count at once. */
static bool must_wait(const Translator *t, const Message *notification) {
    return !backend_has_worked(t->backend) ||
           (!handshake_is_done(t) && notification->method != METHOD_LIST_CHANGED && !t->is_modern);
}

static void hold_notification(Translator *t, const Message *m, const LineReader *line) {
    size_t size = message_get(m, FIELD_WHOLE).size;
    KeptMessage *kept = !group_is_shared(t->group) && t->early_size + size <= EARLY_SIZE_MAX
                            ? kept_message_new(m)
                            : NULL;

    if (!kept) {
        t->ops->dropped(t->owner, "before its answer to the handshake", line);
        return;
    }
    t->early_size += size;
    list_append(&t->early, &kept->node);
}

void early_notifications_release(Translator *t) {
    for (KeptMessage *kept; !is_early(t) && (kept = LIST_FIRST(&t->early, KeptMessage, node));) {
        list_remove(&kept->node);
        on_notification(t, &kept->message, NULL);
        kept_message_free(&kept);
    }
}

void early_notifications_clear(Translator *t) {
    LIST_FOREACH(KeptMessage, kept, &t->early, node)
        kept_message_free(&(KeptMessage *){kept});
}

/* For a defect that every message would have. Returns false: the translator has been freed. */
static bool give_up(Translator *t, const char *defect) {
    t->ops->refused(t->owner, false, slice_of(defect));
    return false;
}

static void on_reply(Translator *t, Call *call, const Message *m) {
    backend_note_works(t->backend);
    if (call_info(call)->method == METHOD_INITIALIZE && handshake_take_clients_reply(call, m))
        return;
    if (call_is_translated(call) && !t->is_modern && url_elicitation_take_reply(call, m))
        return;
    if (call_is_translated(call) && !t->is_modern)
        parked_call_take_reply(call, m);
    else if (call_is_translated(call) && message_asks_for_input(m))
        input_round_begin(call, m);
    else
        forward_reply(call, m, NULL);
}

/* This and on_message() return false if the translator may have been freed. */
static bool on_response(Translator *t, const Message *m, const LineReader *line) {
    Slice id = message_get_id(m, FIELD_ID);
    uint64_t ours = jsonrpc_parse_own_id(id);
    Call *call = call_find_in_backend(t->backend, ours);

    if (call && call_step(call, CALL_ON_REPLY)) {
        on_reply(t, call, m);
        unnamed_error_find_call(t);
        early_notifications_release(t);
        return true;
    }
    if (handshake_take_reply(t, ours, m))
        return false;
    if (!backend_has_worked(t->backend) && message_has(m, FIELD_RESULT) &&
        (ours == 0 || ours > backend_last_id(t->backend))) {
        t->ops->dropped(t->owner, "an answer to no request", line);
        return give_up(t, "it answers under another id than that of the request");
    }
    upstream_listen_note_end(t, ours);

    /* Any other reply comes too late. It is not logged, since it may hold private data. */
    if (!id.data) {
        t->ops->dropped(t->owner, "an error that names no request", line);
        unnamed_error_take(t, m);
    } else if (ours > 0 && ours >= t->handshake.first_restored &&
               ours <= t->handshake.last_restored && message_has(m, FIELD_ERROR))
        t->ops->dropped(t->owner, "a log level or a subscription is not restored", line);
    return true;
}

/* Tells whoever waits for a message that cannot be passed on. */
static bool on_unusable(Translator *t, Slice id, bool is_request, const char *why) {
    uint64_t ours = jsonrpc_parse_own_id(id);
    Call *call;

    if (!is_request && t->handshake.state == HANDSHAKE_INITIALIZING && ours != 0 &&
        ours == t->handshake.initialize_id)
        return give_up(t, why);

    if (is_request)
        server_request_write_error(t->backend, id, JSONRPC_INVALID_REQUEST, why);
    else if ((call = find_call(t, id)))
        call_note_bad_reply(call, why);
    return true;
}

static bool on_invalid(Translator *t, const Message *m, const LineReader *line) {
    Slice id = message_get_id(m, FIELD_ID);
    bool is_request = message_has(m, FIELD_METHOD) && !message_has(m, FIELD_RESULT) &&
                      !message_has(m, FIELD_ERROR);

    t->ops->dropped(t->owner, "not JSON-RPC", line);
    /* A log line may well have an "id" and a "result" of its own. */
    if (id.data && (message_has(m, FIELD_JSONRPC) || jtext_is_object(message_get(m, FIELD_RESULT))))
        return on_unusable(t, id, is_request, m->fault);
    if (!backend_has_worked(t->backend) &&
        jtext_find(message_has(m, FIELD_RESULT) ? message_get(m, FIELD_RESULT)
                                                : message_get(m, FIELD_WHOLE),
                   "serverInfo")
            .data)
        return give_up(t, "its answer has no id, and so is not JSON-RPC");
    return true;
}

static bool on_message(Translator *t, const Message *m, const LineReader *line) {
    switch (m->kind) {
    case MESSAGE_REQUEST:
        on_request(t, m);
        break;
    case MESSAGE_NOTIFICATION:
        if (must_wait(t, m))
            hold_notification(t, m, line);
        else
            on_notification(t, m, line);
        break;
    case MESSAGE_RESPONSE:
        return on_response(t, m, line);
    case MESSAGE_INVALID:
        return on_invalid(t, m, line);
    }
    return true;
}

static void on_unreadable(Translator *t, LineKind kind, LineReader *line) {
    AUTO_BUFFER Buffer why = {0};

    if (line->lacked_memory)
        buffer_printf(&why, "the relay has no memory for it");
    else if (kind == LINE_TOO_LARGE)
        buffer_printf(&why, "it is larger than %zu bytes (maxMessageSize)",
                      t->upstream->context.shared->max_message_size);
    else
        buffer_printf(&why, "it is not JSON: %s at byte %" PRIu32, line->envelope.scanner.fault,
                      line->envelope.scanner.position);
    t->ops->dropped(t->owner, kind == LINE_TOO_LARGE ? buffer_string(&why) : "not JSON", line);

    const Salvage *salvage = line_reader_salvage(line);
    /* Text that merely quotes a request is not one. */
    bool is_request = salvage->has_method && kind == LINE_TOO_LARGE;
    if (salvage_id(salvage).data && (is_request || salvage_is_reply(salvage)))
        on_unusable(t, salvage_id(salvage), is_request, buffer_string(&why));
    else if (!backend_has_worked(t->backend) &&
             slice_starts_with(slice_trim(line_reader_text(line)), JSON_LITERAL("jsonrpc":)))
        give_up(t, "it spreads a message over several lines, and MCP has each on one");
}

void translator_take_line(Translator *t, LineKind kind, LineReader *line) {
    if (kind != LINE_JSON) {
        on_unreadable(t, kind, line);
        return;
    }
    for (size_t i = 0; i < envelope_count(&line->envelope); i++) {
        Message m = envelope_message(&line->envelope, i);
        CLEANUP(envelope_free) Envelope *repaired = message_repair(&m);

        if (!on_message(t, &m, line))
            break;
    }
}
