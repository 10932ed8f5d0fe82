#include "egress/policy.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "egress/netlink.h"
#include "lib/base/strv.h"
#include "lib/contract/egress.h"

int policy_init(EgressPolicy *p, const KeeperOrders *orders) {
    const SandboxOrders *s = &orders->sandbox;

    *p = (EgressPolicy){.network = (Network)s->network, .proxy_env = orders->env};
    names_init(&p->names);
    if ((p->routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)) < 0)
        return -errno;
    return strv_extend(&p->hosts, s->hosts)
               ?: secret_rules_list_hosts(s->secrets, &p->secret_hosts);
}

/* Returns the route's type (RTN_LOCAL for a current address of this host), or a negative errno. */
static int find_route_type(const EgressPolicy *p, const IpAddress *address) {
    Slice bytes = ip_address_bytes(address);
    struct rtmsg route = {(uint8_t)ip_address_family(address), (uint8_t)(8 * bytes.size)};
    NetlinkRequest request = netlink_request(RTM_GETROUTE, 0, &route, sizeof route);

    netlink_add(&request, RTA_DST, bytes);
    return netlink_call(p->routes, &request, &route) ?: route.rtm_type;
}

bool policy_host_has_route(const EgressPolicy *p, const IpAddress *address) {
    return find_route_type(p, address) > 0;
}

/* The listed errors mean "no route". After any other error, the address might be local. */
static bool is_foreign(const EgressPolicy *p, const IpAddress *address) {
    int type = find_route_type(p, address);

    return type == RTN_UNICAST || type == -ENETUNREACH || type == -EHOSTUNREACH ||
           type == -EACCES || type == -EINVAL || type == -EOPNOTSUPP;
}

bool policy_is_on_internet(const EgressPolicy *p, const IpAddress *address) {
    IpAddress inner = ip_address_unwrap(address);

    return ip_address_is_public(address) && is_foreign(p, address) &&
           (ip_address_equal(&inner, address) || is_foreign(p, &inner));
}

/* With NETWORK_PUBLIC, a host in sandbox.secrets also counts as listed. */
static bool is_listed(const EgressPolicy *p, const char *name, unsigned port) {
    return p->network == NETWORK_OPEN || host_list_has(p->hosts, slice_of(name), port) ||
           (p->network == NETWORK_PUBLIC && host_list_has(p->secret_hosts, slice_of(name), port));
}

/* A DNS query can be for a name that looks like an address. Such a name is never listed. */
static bool is_listed_name(const EgressPolicy *p, const char *name, unsigned port) {
    IpAddress address;

    return *name && !ip_address_parse(slice_of(name), &address) && is_listed(p, name, port);
}

/* Allows a listed host's well-known SRV names too. Any other label could leak data. */
bool policy_may_look_up(const EgressPolicy *p, const char *name) {
    bool is_of_service =
        fnmatch("_@(kerberos|ldap|mongodb|sip|xmpp-client)._@(tcp|udp).*", name, FNM_EXTMATCH) == 0;

    return p->network != NETWORK_LISTED || is_listed_name(p, name, ANY_PORT) ||
           (is_of_service && is_listed_name(p, strchr(name, '.') + strlen("._tcp."), ANY_PORT));
}

bool policy_proxy_resolves(const EgressPolicy *p, const char *name) {
    return is_listed_name(p, name, ANY_PORT) &&
           proxy_find(p->proxy_env, name, ANY_PORT, &(ProxyUrl){0});
}

bool policy_opens_loopback(const EgressPolicy *p, uint16_t port) {
    char *const *list = p->network == NETWORK_OPEN ? p->secret_hosts : p->hosts;

    for (HostItem item; list && *list; list++)
        if (port != ANY_PORT && host_item_parse(*list, &item) &&
            (port == item.ports[0] || port == item.ports[1]) &&
            (item.name.data ? p->network == NETWORK_OPEN
                            : ip_address_is_loopback(&item.network) ||
                                  ip_address_is_within(&IP_V4_LOOPBACK, &item.network, item.bits) ||
                                  ip_address_is_within(&IP_V6_LOOPBACK, &item.network, item.bits)))
            return true;
    return false;
}

/*
 * Names may share an address. Prefers a listed name, if listing matters; and then one that has been
 * looked up but not used yet, so that each name shows up in the reports.
 */
static ResolvedName *choose_name(EgressPolicy *p, const IpEndpoint *wanted) {
    bool needs_listing =
        p->network == NETWORK_LISTED || !policy_is_on_internet(p, &wanted->address);
    ResolvedName *chosen = NULL;
    int best = -1;

    for (ResolvedName *name = NULL; (name = names_next(&p->names, &wanted->address, name));) {
        int rank =
            2 * (needs_listing && is_listed_name(p, name->text, wanted->port)) + name->is_unused;

        if (rank > best) {
            best = rank;
            chosen = name;
        }
    }
    if (chosen)
        names_note_use(&p->names, chosen);
    return chosen;
}

static bool may_be_given_a_key(const EgressPolicy *p, const IpEndpoint *wanted) {
    for (ResolvedName *name = NULL;
         p->secret_hosts && (name = names_next(&p->names, &wanted->address, name));)
        if (host_list_has(p->secret_hosts, slice_of(name->text), wanted->port))
            return true;
    return host_list_has_address(p->secret_hosts, wanted) ||
           (ip_address_is_loopback(&wanted->address) &&
            host_list_has(p->secret_hosts, SLICE("localhost"), wanted->port));
}

/* "localhost" has two addresses, and a program may try only the one that is not listed. */
static IpEndpoint prefer_listed_loopback(const EgressPolicy *p, const IpEndpoint *wanted) {
    bool is_v4 = ip_address_equal(&wanted->address, &IP_V4_LOOPBACK);
    IpEndpoint other = {is_v4 ? IP_V6_LOOPBACK : IP_V4_LOOPBACK, wanted->port};

    return (is_v4 || ip_address_equal(&wanted->address, &IP_V6_LOOPBACK)) &&
                   !host_list_has_address(p->hosts, wanted) &&
                   host_list_has_address(p->hosts, &other)
               ? other
               : *wanted;
}

static HostVerdict judge_address(const EgressPolicy *p, const HostReport *r) {
    if (ip_address_is_loopback(&r->to.address) && !policy_opens_loopback(p, r->to.port))
        return HOST_PRIVATE;
    if (p->network == NETWORK_OPEN || host_list_has_address(p->hosts, &r->to))
        return HOST_ALLOWED;
    if (!ip_address_is_public(&r->to.address))
        return HOST_PRIVATE;
    if (is_listed_name(p, r->name, r->to.port) &&
        host_list_has(p->hosts, slice_of(r->name), r->to.port))
        return HOST_ALLOWED;
    if (!policy_is_on_internet(p, &r->to.address))
        return HOST_OWN;
    return p->network == NETWORK_PUBLIC ? HOST_ALLOWED : HOST_UNLISTED;
}

static bool find_proxy(const EgressPolicy *p, EgressRoute *route) {
    const HostReport *r = &route->report;
    IpText text;

    return proxy_find(p->proxy_env, host_report_host(r, &text), r->to.port, &route->proxy);
}

EgressRoute policy_route(EgressPolicy *p, int protocol, const IpEndpoint *wanted) {
    const ResolvedName *name = choose_name(p, wanted);
    EgressRoute route = {.report.to = prefer_listed_loopback(p, wanted),
                         .is_for_injector = may_be_given_a_key(p, wanted)};
    HostReport *r = &route.report;
    bool is_fake = name && name->is_fake;

    snprintf(r->name, sizeof r->name, "%s", name ? name->text : "");
    if (is_fake)
        r->to.address = name->real;
    route.has_proxy = protocol == IPPROTO_TCP && find_proxy(p, &route);
    route.is_by_name = is_fake && route.has_proxy && is_listed_name(p, r->name, r->to.port);

    if (route.is_by_name)
        r->verdict = HOST_ALLOWED;
    else if (is_fake && !name->has_real)
        r->verdict = p->network != NETWORK_LISTED || is_listed_name(p, r->name, r->to.port)
                         ? HOST_UNRESOLVED
                         : HOST_UNLISTED;
    else
        r->verdict = judge_address(p, r);
    /* Private and local addresses bypass the proxy. */
    route.has_proxy =
        route.has_proxy && (route.is_by_name || policy_is_on_internet(p, &r->to.address));
    return route;
}
