/* Answers a request from the list cache, in a session or for the hub. */
#include "lib/era/cached-reply.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/service/service-private.h"
#include "pool/service/setup-server.h"

ClientProfile profile_of_handshake(const Service *service, Slice handshake) {
    return profile_of(service, false, jtext_find(handshake, "protocolVersion"),
                      jtext_find(handshake, "capabilities"));
}

bool lazy_may_answer(const Service *service, const Message *request) {
    return method_only_asks(request->method) && request_has_only_standard_params(request) &&
           (list_kind_of(request) != LIST_TOOLS || !service->server.config.pin ||
            pinning_has_baseline(service));
}

bool lazy_source_of_entry(const ListCacheEntry *entry, ListKind part, bool is_shared,
                          ReplySource *source) {
    if (!entry || !list_cache_entry_result(entry, part))
        return false;
    *source = (ReplySource){list_cache_entry_result(entry, PART_INIT_RESULT),
                            list_cache_entry_result(entry, part), list_cache_entry_is_modern(entry),
                            is_shared};
    return true;
}

static bool find_cached(Service *service, const CacheQuery *query, const Message *request,
                        ReplySource *source) {
    bool is_shared = false;
    const ListCacheEntry *entry = lazy_find(service, query, &is_shared);

    return lazy_may_answer(service, request) &&
           lazy_source_of_entry(entry, list_kind_of(request), is_shared, source);
}

static bool has_reply(Service *service, const CacheQuery *query, const Message *request) {
    return query->credentials->is_missing ? method_only_asks(request->method)
                                          : find_cached(service, query, request, &(ReplySource){0});
}

static CachedLists lists_of(const ReplySource *source) {
    Slice part = shared_result_text(source->part);

    return (CachedLists){source->is_modern, source->is_shared,
                         shared_result_text(source->init_result),
                         slice_is(part, NO_SUCH_LIST) ? SLICE_NONE : part};
}

int lazy_write_reply(Buffer *out, Service *service, const CacheQuery *query, const Message *request,
                     const ReplySource *source) {
    CLEANUP(envelope_free) Envelope *envelope = NULL;
    bool is_setup = query->credentials->is_missing;
    CachedLists r = lists_of(source);
    AUTO_BUFFER Buffer list = {0};
    Message reply;
    Rope rope;

    if (is_setup)
        setup_server_lists(service, query->caller, list_kind_of(request), &r, &list);
    if (!r.init_result.data || list.failed ||
        !(envelope = cached_reply_make(&r, request, query->handshake, &reply))) {
        out->failed = true;
        return JSONRPC_INTERNAL_ERROR;
    }

    AUTO_SPLICE Splice s;
    splice_init(&s, &reply);

    int code = cached_reply_edit(&r, request, &s);
    if (!is_setup)
        service->services->stages->edit_result(
            &(StagedResult){service, NULL, query->caller, request->method, list_kind_of(request)},
            &s);
    if (splice_finish(&s, &rope))
        rope_write(out, &rope);
    else
        out->failed = true;
    return code;
}

ClientProfile pool_session_profile(const PoolSession *s, const Message *request) {
    const ClientInfo *client = client_info(s->client);

    if (client->is_stateless)
        return profile_of(s->service, true, SLICE_NONE,
                          message_get(request, FIELD_META_CAPABILITIES));
    if (request->method == METHOD_INITIALIZE)
        return request_has_only_standard_params(request)
                   ? profile_of_handshake(s->service, message_get(request, FIELD_PARAMS))
                   : (ClientProfile){0};
    return s->has_extra_params ? (ClientProfile){0}
                               : profile_of_handshake(s->service, slice_of(client->handshake));
}

static CacheQuery query_for(const PoolSession *s, const Caller *caller, const Message *request) {
    const ClientInfo *client = client_info(s->client);

    return (CacheQuery){caller, &placement_of(s)->credentials,
                        request->method == METHOD_INITIALIZE ? message_get(request, FIELD_PARAMS)
                                                             : slice_of(client->handshake),
                        pool_session_profile(s, request),
                        !client->is_stateless && group_is_shared(client_group(s->client))};
}

static Slice cached_capabilities(const PoolSession *s, const CacheQuery *query) {
    const ListCacheEntry *entry = lazy_find(s->service, query, NULL);

    /* The hub has offered its client all lists anyway. */
    if (query->credentials->is_missing ||
        (s->takes_any_profile && !server_processes_cannot_start(s->service->processes)))
        return SETUP_CAPABILITIES;
    return entry ? jtext_find(list_cache_entry_part(entry, PART_INIT_RESULT), "capabilities")
                 : SLICE_NONE;
}

/* A session whose handshake cannot be kept could not replay it to a later process. */
static bool can_begin(const PoolSession *s, const Message *initialize) {
    AUTO_FREE char *kept = handshake_params_keep(initialize);

    return kept && !client_info(s->client)->is_initialized;
}

bool lazy_session_can_answer(PoolSession *s, const Message *request) {
    const ClientInfo *client = client_info(s->client);
    Method method = request->method;

    if ((!method_only_asks(method) && method != METHOD_SET_LEVEL && method != METHOD_LISTEN) ||
        (!s->service->server.config.lazy && !placement_of(s)->credentials.is_missing) ||
        placement_worker(placement_of(s)))
        return false;
    if (method == METHOD_INITIALIZE ? !can_begin(s, request)
                                    : client->has_session && !client->is_initialized)
        return false;

    Caller caller = session_caller(s->session);
    CacheQuery query = query_for(s, &caller, request);
    if (method == METHOD_SET_LEVEL)
        return jtext_find(cached_capabilities(s, &query), "logging").data &&
               log_level_read(message_get(request, FIELD_LEVEL)) != LOG_LEVEL_NONE;
    if (method == METHOD_LISTEN)
        return lazy_listen_is_possible(request) && cached_capabilities(s, &query).data;
    return has_reply(s->service, &query, request);
}

bool lazy_session_answer(PoolSession *s, Call *call, const Message *request) {
    Caller caller = session_caller(s->session);
    CacheQuery query = query_for(s, &caller, request);
    AUTO_BUFFER Buffer text = {0};
    int code = 0;

    if (request->method == METHOD_LISTEN)
        return lazy_listen_begin(s, call, request, cached_capabilities(s, &query));

    if (request->method == METHOD_INITIALIZE)
        pool_session_note_initialize(s, request);
    if (request->method == METHOD_SET_LEVEL) {
        client_set_log_level(s->client, call_info(call)->log_level);
        jsonrpc_write_result(&text, call_info(call)->id, "{}");
    } else {
        ReplySource source = {0};

        find_cached(s->service, &query, request, &source);
        code = lazy_write_reply(&text, s->service, &query, request, &source);
    }

    if (request->method == METHOD_INITIALIZE && !text.failed)
        client_note_initialized(
            s->client, NULL,
            jtext_find(jtext_find(buffer_slice(&text), "result"), "protocolVersion"));
    if (method_lists(request->method))
        s->cached_lists |= LIST_BIT(list_kind_of(request));
    stats_count_call(&s->service->server.stats, OUTCOME_OK, 0);
    call_conclude_with(call, &text, code, OUTCOME_OK, NULL);
    return false;
}
