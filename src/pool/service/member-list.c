/*
 * Answers the hub's request for a list or an initialize result, with no session: from the process
 * that the caller would share, from the list cache, or by a prefetch.
 *
 * A server that is slow by itself is left out of the hub's list for the time being. One that waits
 * for a process slot or a CPU is not, so its client waits.
 */
#include "lib/auth/switches.h"
#include "lib/auth/token-limits.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/mcp/handshake-params.h"
#include "pool/service/service-private.h"

typedef struct ListRequest {
    Service *service;
    Exchange *exchange;
    const Message *message;
    CacheQuery query;
    Slice capabilities; /* of a stateless client, and otherwise absent */
    Slice known_tags;
    ListKind part;
} ListRequest;

/* Covers all that the result depends on, and costs no pass over it. */
static ListTag tag_of(const ListRequest *r, const ReplySource *source) {
    const Service *service = r->service;
    ItemRules rules = access_rules_for(&service->server.config.access, r->query.caller, r->part);
    uint64_t state[] = {service->server.policy_serial,
                        (uintptr_t)rules.users,
                        service->services->pins->by_digest.count,
                        service->withheld.count,
                        source->is_modern,
                        source->is_shared,
                        r->capabilities.data != NULL};
    Digest digest = digest_of_list(
        (Slice[]){{(char *)state, sizeof state},
                  digest_slice(&source->part->digest),
                  jtext_find(r->query.handshake, "protocolVersion"),
                  token_limits_of(r->query.caller->claims),
                  switches_find(r->query.caller->claims, service->server.config.name)},
        5);

    return digest_key(&digest);
}

static bool is_known(const ListRequest *r, ListTag tag) {
    ListTag known;

    for (Slice rest = r->known_tags; slice_take_into(&rest, &known, sizeof known);)
        if (known == tag)
            return true;
    return false;
}

/* The setup server's lists have no source, and no tag. */
static void reply(const ListRequest *r, const ReplySource *source) {
    ListTag tag = source->part ? tag_of(r, source) : 0;
    AUTO_BUFFER Buffer text = {0};

    if (tag != 0)
        exchange_tell(r->exchange, LINK_TAG, 0, (Slice){(char *)&tag, sizeof tag});
    if (tag == 0 || !is_known(r, tag))
        lazy_write_reply(&text, r->service, &r->query, r->message, source);
    if (text.size > 0 && !text.failed)
        exchange_send(r->exchange, 1, (Rope[]){rope_of(buffer_slice(&text), NULL)});
    exchange_end(r->exchange, text.failed ? LINK_UNAVAILABLE : LINK_DONE,
                 text.failed ? CALL_NO_MEMORY : NULL);
}

static bool reply_from_entry(const ListRequest *r, const ListCacheEntry *entry, bool is_shared) {
    ReplySource source;

    if (!lazy_may_answer(r->service, r->message) ||
        !lazy_source_of_entry(entry, r->part, is_shared, &source))
        return false;
    reply(r, &source);
    return true;
}

static bool reply_from_cache(const ListRequest *r) {
    bool is_shared = false;
    const ListCacheEntry *entry = lazy_find(r->service, &r->query, &is_shared);
    CacheQuery for_anyone = r->query;

    if (reply_from_entry(r, entry, is_shared))
        return true;

    /* The user's own entry may lack a list, and a prefetch only ever fills the common one. */
    for_anyone.credentials = &(Credentials){.digest = r->query.credentials->common};
    entry = entry ? lazy_find(r->service, &for_anyone, &is_shared) : NULL;
    return reply_from_entry(r, entry, is_shared) ||
           reply_from_entry(r, lazy_find_alike(r->service, &r->query), true);
}

static bool has_overrun(const Worker *w) {
    return w && process_has_overrun(w->process, MEMBER_LIST_TIME);
}

/* `missing` has the parts that keep the list from coming. Returns true if the request is told so.
 */
static bool wait_unless_late(const ListRequest *r, List *waiters, unsigned missing, bool is_late) {
    Service *service = r->service;
    bool is_slow = service->slow_parts & missing;

    if (is_late)
        service->slow_parts |= missing;
    if (is_late || (is_slow && exchange_head(r->exchange)->has_waited)) {
        exchange_end(r->exchange, LINK_SERVER_LATE, NULL);
        return true;
    }
    list_waiters_add(&service->services->list_waits, waiters, r->exchange, r->part, is_slow);
    return false;
}

static void serve_from_process(const ListRequest *r, Worker *w) {
    LivePart *part = &w->live.parts[r->part];
    const SharedResult *init_result = w->live.parts[PART_INIT_RESULT].result;

    if (!live_lists_await(w, r->part, exchange_head(r->exchange)->has_waited)) {
        bool is_late =
            part->asked_at > 0 ? clock_now() - part->asked_at >= MEMBER_LIST_TIME : has_overrun(w);

        part->was_missed |= wait_unless_late(r, &w->live.waiters, LIST_BIT(r->part), is_late);
    } else if (part->result && init_result && lazy_may_answer(r->service, r->message)) {
        reply(r,
              &(ReplySource){init_result, part->result, translator_is_modern(w->translator), true});
    } else
        exchange_end(r->exchange, part->error ? LINK_SERVER_FAILED : LINK_GONE, part->error);
}

/* That others' keys have made the server slow says little of this one, so it gets its own time. */
static void wait_for_prefetch(const ListRequest *r, Prefetch *p) {
    const Prefetch *ahead =
        p->state == PREFETCH_RUNNING ? p : prefetch_queue_find_blocker(r->service);
    unsigned missing = LIST_BIT(r->part) | (LIST_BIT(PART_INIT_RESULT) & ~(ahead ?: p)->received);
    bool is_late = p->rank == RANK_HUNG || (ahead && has_overrun(ahead->worker)) ||
                   (ahead != p && prefetch_queue_is_futile(r->service));

    if (p->credentials.env && clock_now() - p->made < MEMBER_LIST_TIME)
        list_waiters_add(&r->service->services->list_waits, &p->list_waiters, r->exchange, r->part,
                         false);
    else
        p->was_missed |= wait_unless_late(r, &p->list_waiters, missing, is_late);
}

static void serve_by_prefetch(const ListRequest *r) {
    const char *why;
    Prefetch *p = prefetch_for_hub(r->service, &r->query, r->capabilities, &why);

    if (!p) {
        exchange_end(r->exchange, LINK_UNAVAILABLE, why);
    } else if (p->errors[r->part]) {
        exchange_end(r->exchange, LINK_SERVER_FAILED, p->errors[r->part]);
    } else if (p->state == PREFETCH_OVER && p->failure && !(p->received & LIST_BIT(r->part))) {
        exchange_end(r->exchange, p->had_no_room ? LINK_UNAVAILABLE : LINK_SERVER_FAILED,
                     p->failure);
    } else if (p->state == PREFETCH_OVER || (p->received & LIST_BIT(r->part))) {
        /* It has come, but cannot be cached, as when it is too large. */
        exchange_end(r->exchange, LINK_GONE, NULL);
    } else {
        wait_for_prefetch(r, p);
    }
}

static void serve_any_profile(ListRequest *r) {
    r->query.profile = profile_default(r->service);
    r->query.shares_handshake = r->service->server.config.scope != SCOPE_SESSION;
    if (reply_from_entry(r, lazy_find(r->service, &r->query, NULL), true))
        return;
    if (server_processes_wait_for_room(r->service->processes) &&
        !health_is_failing(&r->service->server.health) && r->service->slow_parts == 0)
        exchange_end(r->exchange, LINK_UNAVAILABLE, "its processes wait for room to start");
    else
        exchange_end(r->exchange, LINK_GONE, NULL);
}

static CacheQuery query_of(const ListRequest *r, Slice handshake, const Caller *caller,
                           const Credentials *credentials) {
    const Service *service = r->service;
    CacheQuery query = {caller, credentials, jtext_is_valid(handshake) ? handshake : SLICE_NONE,
                        .shares_handshake =
                            !r->capabilities.data && service->server.config.scope != SCOPE_SESSION};

    if (r->capabilities.data)
        query.profile = profile_of(service, true, SLICE_NONE, r->capabilities);
    else
        query.profile = query.handshake.data ? profile_of_handshake(service, query.handshake)
                                             : profile_default(service);
    return query;
}

void member_list_serve(Service *service, Exchange *x, const LinkOpen *open, const Caller *caller,
                       const Credentials *credentials, const Message *request) {
    ListRequest r = {service,
                     x,
                     request,
                     .capabilities = message_get(request, FIELD_META_CAPABILITIES),
                     .known_tags = open->known_tags,
                     .part = list_kind_of(request)};

    r.query = query_of(&r, open->handshake, caller, credentials);
    if (request->kind != MESSAGE_REQUEST || !method_only_asks(request->method) ||
        server_is_broadcast(&service->server)) {
        exchange_end(x, LINK_GONE, NULL);
        return;
    }
    if (credentials->is_missing) {
        reply(&r, &(ReplySource){0});
        return;
    }
    if (exchange_head(x)->takes_any_profile) {
        serve_any_profile(&r);
        return;
    }

    Worker *w = placement_find_worker(service, &r.query, r.capabilities);
    if (!(w && worker_is_ready(w)) && reply_from_cache(&r))
        return;
    if (w)
        serve_from_process(&r, w);
    else if (service->server.config.lazy && r.query.profile.is_usable)
        serve_by_prefetch(&r);
    else
        exchange_end(x, LINK_GONE, NULL);
}
