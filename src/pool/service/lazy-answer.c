/* Answers a request from what is remembered, in a session or for the hub. */
#include "era/remembered.h"
#include "pool/service/service-private.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/greeting.h"
#include "protocol/mcp/jsonrpc.h"

static Profile profile_of_handshake(const Service *service, Slice handshake) {
    return profile_of(service, false, json_find(handshake, "protocolVersion"),
                      json_find(handshake, "capabilities"));
}

Asker lazy_asker_for_hub(const Service *service, const Caller *caller,
                         const Credentials *credentials, Slice handshake, bool is_stand_in) {
    return (Asker){caller, credentials, handshake,
                   is_stand_in ? profile_of_nobody(service)
                               : profile_of_handshake(service, handshake),
                   service->server.config.scope != SCOPE_SESSION};
}

static bool recall(Service *service, const Asker *asker, const Message *request, Remembered *r) {
    const Answers *answers = lazy_find(service, asker, &r->is_shared);
    ListKind kind = list_kind_of(request);

    if (!answers || !method_only_asks(request->method) || !greeting_is_all_it_says(request) ||
        !answers_part(answers, kind).data ||
        (kind == LIST_TOOLS && service->server.config.pin && !pinning_has_begun(service)))
        return false;
    r->is_modern = answers_are_modern(answers);
    r->greeting = answers_part(answers, PART_GREETING);
    r->list = slice_is(answers_part(answers, kind), NO_SUCH_LIST) ? SLICE_NONE
                                                                  : answers_part(answers, kind);
    return true;
}

bool lazy_has_reply(Service *service, const Asker *asker, const Message *request) {
    return asker->credentials->is_lacking ? method_only_asks(request->method)
                                          : recall(service, asker, request, &(Remembered){0});
}

int lazy_write_reply(Buffer *out, Service *service, const Asker *asker, const Message *request) {
    CLEANUP(envelope_free) Envelope *envelope = NULL;
    bool is_stand_in = asker->credentials->is_lacking;
    AUTO_BUFFER Buffer list = {0};
    Remembered r;
    Message reply;
    Rope rope;

    if (is_stand_in)
        stand_in_recall(service, asker->caller, list_kind_of(request), &r, &list);
    if ((!is_stand_in && !recall(service, asker, request, &r)) || list.failed ||
        !(envelope = remembered_make_reply(&r, request, asker->handshake, &reply))) {
        out->failed = true;
        return JSONRPC_INTERNAL_ERROR;
    }

    AUTO_SPLICE Splice s;
    splice_init(&s, &reply);

    int code = remembered_edit_reply(&r, request, &s);
    if (!is_stand_in)
        list_policy_apply(service, NULL, asker->caller, list_kind_of(request), &s);
    if (splice_finish(&s, &rope))
        rope_write(out, &rope);
    else
        out->failed = true;
    return code;
}

Profile pool_session_profile(const PoolSession *s, const Message *request) {
    const ClientInfo *client = client_info(s->client);

    if (client->is_stateless)
        return profile_of(s->service, true, SLICE_NONE,
                          message_get(request, FIELD_META_CAPABILITIES));
    if (request->method == METHOD_INITIALIZE)
        return greeting_is_all_it_says(request)
                   ? profile_of_handshake(s->service, message_get(request, FIELD_PARAMS))
                   : (Profile){0};
    return s->has_said_more ? (Profile){0}
                            : profile_of_handshake(s->service, slice_of(client->handshake));
}

static Asker asker_for(const PoolSession *s, const Caller *caller, const Message *request) {
    const ClientInfo *client = client_info(s->client);

    return (Asker){caller, &placement_of(s)->credentials,
                   request->method == METHOD_INITIALIZE ? message_get(request, FIELD_PARAMS)
                                                        : slice_of(client->handshake),
                   pool_session_profile(s, request),
                   !client->is_stateless && group_is_shared(client_group(s->client))};
}

static Slice remembered_capabilities(const PoolSession *s, const Asker *asker) {
    const Answers *answers = lazy_find(s->service, asker, NULL);

    if (asker->credentials->is_lacking)
        return json_find(stand_in_greeting(), "capabilities");
    return answers ? json_find(answers_part(answers, PART_GREETING), "capabilities") : SLICE_NONE;
}

/* A session whose handshake cannot be kept could not give it to a later process. */
static bool can_begin(const PoolSession *s, const Message *initialize) {
    AUTO_FREE char *kept = greeting_keep(initialize);

    return kept && !client_info(s->client)->is_initialized;
}

bool lazy_session_can_answer(PoolSession *s, const Message *request) {
    const ClientInfo *client = client_info(s->client);
    Method method = request->method;

    if ((!method_only_asks(method) && method != METHOD_SET_LEVEL && method != METHOD_LISTEN) ||
        (!s->service->server.config.lazy && !placement_of(s)->credentials.is_lacking) ||
        placement_worker(placement_of(s)))
        return false;
    if (method == METHOD_INITIALIZE ? !can_begin(s, request)
                                    : client->has_session && !client->is_initialized)
        return false;

    Caller caller = session_caller(s->session);
    Asker asker = asker_for(s, &caller, request);
    if (method == METHOD_SET_LEVEL)
        return json_find(remembered_capabilities(s, &asker), "logging").data &&
               log_level_read(message_get(request, FIELD_LEVEL)) != LOG_LEVEL_NONE;
    if (method == METHOD_LISTEN)
        return lazy_listen_is_possible(request) && remembered_capabilities(s, &asker).data;
    return lazy_has_reply(s->service, &asker, request);
}

static void answer_what_it_asks(PoolSession *s, PendingRequest *pending, const Asker *asker,
                                const Message *request) {
    AUTO_BUFFER Buffer text = {0};
    int code = lazy_write_reply(&text, s->service, asker, request);
    Rope reply = jsonrpc_reply_or_no_memory(&text, message_get(request, FIELD_ID));

    if (request->method == METHOD_INITIALIZE && !text.failed)
        client_note_initialized(
            s->client, NULL,
            json_find(json_find(buffer_slice(&text), "result"), "protocolVersion"));
    if (method_lists(request->method))
        s->remembered_lists |= LIST_BIT(list_kind_of(request));
    pending_answer(pending, &reply, client_info(s->client)->is_stateless ? code : 0);
    pending_free(pending);
}

void lazy_session_answer(PoolSession *s, Post *post, const Message *request) {
    Caller caller = session_caller(s->session);
    Asker asker = asker_for(s, &caller, request);
    PendingRequest *pending;

    if (request->method == METHOD_LISTEN) {
        lazy_listen_begin(s, post, request, remembered_capabilities(s, &asker));
        return;
    }
    if (request->method == METHOD_INITIALIZE)
        pool_session_note_initialize(s, request);
    if (request->method == METHOD_SET_LEVEL) {
        client_set_log_level(s->client, log_level_read(message_get(request, FIELD_LEVEL)));
        post_answer(post, request, 0, "{}");
    } else if ((pending = pending_new(post, request))) {
        answer_what_it_asks(s, pending, &asker, request);
    } else
        post_answer(post, request, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
    stats_count_call(&s->service->server.stats, OUTCOME_OK, 0);
}
