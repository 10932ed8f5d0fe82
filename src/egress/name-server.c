#include "egress/name-server.h"

#include "lib/base/clock.h"

#define WAITING_MAX 4096

/*
 * If a proxy is the only way out, the resolver may never answer. So time out, and do not ask about
 * that name again for a while.
 */
#define PROXY_LOOKUP_TIMEOUT (2 * SECOND)
#define PROXY_LOOKUP_INTERVAL (60 * SECOND)

typedef struct PendingQuery {
    NameServer *server;
    IpEndpoint client, name_server;
    DnsQuery query;
    LookupWaiter waiter;
    Timer timer;
} PendingQuery;

static EgressPolicy *policy_of(const PendingQuery *q) {
    return &q->server->egress->policy;
}

static void send_answer(const PendingQuery *q, const Buffer *answer) {
    if (!answer->failed)
        capture_send_datagram(&q->server->egress->capture, &q->name_server, &q->client,
                              buffer_slice(answer));
}

static void answer_with(const PendingQuery *q, ns_rcode code, const IpAddress *addresses,
                        size_t count) {
    AUTO_BUFFER Buffer answer = {0};

    dns_write_answer(&answer, &q->query, code, addresses, count);
    send_answer(q, &answer);
}

static void answer_empty(const PendingQuery *q, ns_rcode code) {
    answer_with(q, code, &(IpAddress){0}, 0);
}

static void answer_with_name(const PendingQuery *q, const ResolvedName *name) {
    if (name)
        answer_with(q, ns_r_noerror, &name->address, 1);
    else
        answer_empty(q, ns_r_servfail);
}

static void answer_with_fake(const PendingQuery *q, const IpAddress *real) {
    answer_with_name(q, names_note_fake(&policy_of(q)->names, q->query.name, real));
}

/*
 * Prefers addresses that the host has a route to: the sandbox has both families regardless, and
 * would try one that leads nowhere.
 */
static void answer_with_real(const PendingQuery *q, const LookupResult *result) {
    IpAddress routed[LOOKUP_ADDRESSES_MAX];
    size_t n_routed = 0;

    for (size_t i = 0; i < result->n_addresses; i++)
        if (policy_host_has_route(policy_of(q), &result->addresses[i]))
            routed[n_routed++] = result->addresses[i];

    const IpAddress *addresses = n_routed > 0 ? routed : result->addresses;
    size_t count = n_routed ?: result->n_addresses;
    for (size_t i = 0; i < count; i++)
        if ((ip_address_family(&addresses[i]) == AF_INET) == (q->query.type == ns_t_a))
            names_note(&policy_of(q)->names, q->query.name, &addresses[i]);
    answer_with(q, result->code, addresses, count);
}

static bool is_all_on_internet(const EgressPolicy *policy, const LookupResult *result) {
    for (size_t i = 0; i < result->n_addresses; i++)
        if (!policy_is_on_internet(policy, &result->addresses[i]))
            return false;
    return true;
}

/* A proxied name gets a fake address: names may share a real one, and the proxy needs the name. */
static void answer_address(const PendingQuery *q, const LookupResult *result) {
    const EgressPolicy *policy = policy_of(q);

    if (result->n_addresses == 0 &&
        proxy_find(policy->proxy_env, q->query.name, ANY_PORT, &(ProxyUrl){0}))
        answer_with_fake(q, NULL);
    else if (policy_proxy_resolves(policy, q->query.name) && is_all_on_internet(policy, result))
        answer_with_fake(q, &result->addresses[0]);
    else
        answer_with_real(q, result);
}

static void on_looked_up(LookupWaiter *waiter, const LookupResult *result) {
    AUTO_FREE PendingQuery *q = CONTAINER_OF(waiter, PendingQuery, waiter);
    AUTO_BUFFER Buffer answer = {0};

    list_remove(&waiter->node);
    timer_stop(&q->timer);
    q->server->n_waiting--;
    if (dns_query_is_for_address(&q->query)) {
        answer_address(q, result);
    } else if (result->message.data) {
        dns_write_forwarded(&answer, &q->query, result->message);
        send_answer(q, &answer);
    } else
        answer_empty(q, result->code);
}

static void on_timeout(Timer *timer) {
    on_looked_up(&CONTAINER_OF(timer, PendingQuery, timer)->waiter,
                 &(LookupResult){.code = ns_r_servfail});
}

int name_server_init(NameServer *s, Egress *egress) {
    *s = (NameServer){egress};
    return timer_queue_init(&s->for_proxy, PROXY_LOOKUP_TIMEOUT, on_timeout);
}

static void look_up(const PendingQuery *asked) {
    NameServer *s = asked->server;
    bool is_for_address = dns_query_is_for_address(&asked->query);
    PendingQuery *q = s->n_waiting < WAITING_MAX ? malloc(sizeof *q) : NULL;

    if (q) {
        *q = *asked;
        q->waiter.done = on_looked_up;
        list_init(&q->waiter.node);
        timer_init(&q->timer);
    }
    if (!q || lookup_start(&s->egress->lookups, q->query.name,
                           is_for_address ? LOOKUP_ADDRESSES : q->query.type, &q->waiter) < 0) {
        free(q);
        answer_empty(asked, ns_r_servfail);
        return;
    }
    s->n_waiting++;
    if (is_for_address && policy_proxy_resolves(policy_of(q), q->query.name))
        timer_start(&q->timer, &s->for_proxy);
}

void name_server_take(NameServer *s, const Packet *datagram) {
    PendingQuery q = {s, datagram->from, datagram->to};
    EgressPolicy *policy = &s->egress->policy;

    if (!dns_query_parse(datagram->payload, &q.query))
        return;

    const char *name = q.query.name;
    const ResolvedName *fake =
        policy_proxy_resolves(policy, name) ? names_find_fake(&policy->names, name) : NULL;
    if (!*name)
        answer_empty(&q, ns_r_nxdomain);
    else if (!policy_may_look_up(policy, name))
        answer_with_fake(&q, NULL);
    else if (fake && dns_query_is_for_address(&q.query) &&
             clock_now() - fake->noted_at < PROXY_LOOKUP_INTERVAL)
        answer_with_name(&q, fake);
    else
        look_up(&q);
}
