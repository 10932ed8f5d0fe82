#include "cli/check/network-check.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/strv.h"
#include "lib/config/named-hosts.h"
#include "lib/contract/egress.h"

/* For all lookups together. A name that is not resolved by then is assumed to be public. */
#define RESOLVE_TIMEOUT (2 * SECOND)

typedef struct Candidate {
    const PoolConfig *pool;
    const ServerConfig *server;
    NamedHost named;
    struct gaicb lookup;
} Candidate;

/* Returns why a host list item can never match, or NULL. */
static const char *find_defect(const char *name) {
    return *name == '.'                      ? "for the names below a domain, write \"*.\" in front"
           : strcasecmp(name, "public") == 0 ? "write \"public\" in lower case, and with no port"
           : fnmatch("?(*.)+([0-9])", name, FNM_EXTMATCH) == 0
               ? "it is neither a name nor an address"
               : NULL;
}

static void add_items(Document *d, char *const *items, const char *where, Buffer *named) {
    for (; items && *items; items++) {
        NamedHost host = {0};
        HostItem item;
        IpText address;

        if (!host_item_parse(*items, &item))
            continue;
        host.port = item.ports[1];
        snprintf(host.where, sizeof host.where, "%s", where);
        slice_copy_to(host.host, item.name.data
                                     ? item.name
                                     : slice_of(ip_address_format(&item.network, &address)));
        if (item.name.data && find_defect(host.host))
            document_warning(d, SLICE_NONE, "%s: \"%s\" fits no host; %s", where, *items,
                             find_defect(host.host));
        else if (!item.is_domain)
            buffer_append(named, (Slice){(char *)&host, sizeof host});
    }
}

static void add_candidates(RelayConfig *relay, const PoolConfig *pool, const ServerConfig *server,
                           Buffer *candidates) {
    Document d = {.path = pool->path, .report = &relay->report, .server = server->name};
    AUTO_STRV char **secret_hosts = NULL;
    AUTO_BUFFER Buffer named = {0};

    named_hosts_find(server, &named);
    secret_rules_list_hosts(server->sandbox.secrets, &secret_hosts);
    add_items(&d, secret_hosts, "sandbox.secrets", &named);
    add_items(&d, server->sandbox.hosts, "sandbox.network", &named);
    for (size_t i = 0; i < named.size / sizeof(NamedHost); i++)
        buffer_append(candidates,
                      (Slice){(char *)&(Candidate){pool, server, ((NamedHost *)named.data)[i]},
                              sizeof(Candidate)});
}

static bool is_localhost(const Candidate *c) {
    return strcmp(c->named.host, "localhost") == 0;
}

/* Returns true if all lookups have finished. Otherwise their threads still use the candidates. */
static bool resolve(Candidate *all, size_t count) {
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    usec_t deadline = clock_now() + RESOLVE_TIMEOUT;
    bool all_finished = true;

    for (Candidate *c = all; c < all + count; c++) {
        if (is_localhost(c) || ip_address_parse(slice_of(c->named.host), &(IpAddress){0}))
            continue;
        c->lookup = (struct gaicb){.ar_name = c->named.host, .ar_request = &hints};
        getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){&c->lookup}, 1, NULL);
    }
    for (Candidate *c = all; c < all + count; c++) {
        int msec = clock_msec_until(deadline);

        if (gai_error(&c->lookup) == EAI_INPROGRESS)
            gai_suspend(&(const struct gaicb *){&c->lookup}, 1,
                        &(struct timespec){msec / 1000, msec % 1000 * 1000000L});
        all_finished &= gai_error(&c->lookup) != EAI_INPROGRESS;
    }
    return all_finished;
}

static bool is_hosts_own(const IpAddress *address, const struct ifaddrs *interfaces) {
    for (const struct ifaddrs *i = interfaces; i; i = i->ifa_next)
        if (i->ifa_addr &&
            (i->ifa_addr->sa_family == AF_INET || i->ifa_addr->sa_family == AF_INET6)) {
            IpEndpoint own = ip_endpoint_of(i->ifa_addr);

            if (ip_address_equal(&own.address, address))
                return true;
        }
    return false;
}

static bool is_name_listed(const Candidate *c) {
    return host_list_has(c->server->sandbox.hosts, slice_of(c->named.host), c->named.port);
}

/* Appends an IpAddress for each of the candidate's addresses. */
static void list_addresses(Candidate *c, Buffer *addresses) {
    IpAddress own = IP_V4_LOOPBACK;

    if (is_localhost(c) || ip_address_parse(slice_of(c->named.host), &own)) {
        buffer_append(addresses, (Slice){(char *)&own, sizeof own});
        return;
    }
    for (const struct addrinfo *a = gai_error(&c->lookup) == 0 ? c->lookup.ar_result : NULL; a;
         a = a->ai_next) {
        IpAddress found = ip_endpoint_of(a->ai_addr).address;

        buffer_append(addresses, (Slice){(char *)&found, sizeof found});
    }
}

static bool is_open(const Candidate *c, const IpAddress *address,
                    const struct ifaddrs *interfaces) {
    char *const *list = c->server->sandbox.hosts;

    return host_list_has_address(list, &(IpEndpoint){*address, (uint16_t)c->named.port}) ||
           (is_localhost(c) && host_list_has(list, SLICE("::1"), c->named.port)) ||
           (ip_address_is_public(address) &&
            (is_name_listed(c) || !is_hosts_own(address, interfaces)));
}

/* Lists, as text, the addresses to add to the host list. Empty if any address is reachable. */
static void find_closed_addresses(Candidate *c, const struct ifaddrs *interfaces, char ***closed) {
    AUTO_BUFFER Buffer addresses = {0};
    IpText text;

    list_addresses(c, &addresses);
    for (size_t i = 0; i < addresses.size / sizeof(IpAddress); i++) {
        const IpAddress *address = (IpAddress *)addresses.data + i;

        if (is_open(c, address, interfaces)) {
            strv_clear(closed);
            return;
        }
        if (!strv_contains(*closed, ip_address_format(address, &text)))
            strv_push(closed, slice_of(text.text));
    }
}

static void write_item(Buffer *items, const char *host, unsigned port) {
    buffer_printf(items, "%s\"", items->size > 0 ? ", " : "");
    if (port == ANY_PORT)
        buffer_printf(items, "%s:PORT", host);
    else
        host_item_write(items, host, port);
    buffer_append_char(items, '"');
}

/* `warned` holds the items already reported for this server. */
static void check_candidate(RelayConfig *relay, Candidate *c, const struct ifaddrs *interfaces,
                            char ***warned) {
    Document d = {.path = c->pool->path, .report = &relay->report, .server = c->server->name};
    const SandboxConfig *sandbox = &c->server->sandbox;
    const char *host = c->named.host;
    AUTO_STRV char **closed = NULL;
    AUTO_BUFFER Buffer items = {0};

    find_closed_addresses(c, interfaces, &closed);
    /* With a host list, the egress does not even resolve a name that is not listed. */
    if (sandbox->network == NETWORK_LISTED && !is_name_listed(c) && !strv_contains(closed, host) &&
        !is_localhost(c))
        write_item(&items, host, c->named.port);
    for (char **address = closed; address && *address; address++)
        write_item(&items, *address, c->named.port);
    if (items.size == 0 || strv_contains(*warned, items.data))
        return;
    strv_push(warned, buffer_slice(&items));

    bool needs_list = sandbox->network == NETWORK_PUBLIC && !sandbox->hosts;
    document_warning(&d, SLICE_NONE,
                     "%s names %s, which its sandbox does not reach; to allow it, add %s to "
                     "sandbox.network%s%s%s",
                     c->named.where, host, items.data, needs_list ? ", as in [\"public\", " : "",
                     needs_list ? items.data : "", needs_list ? "]" : "");
}

void network_check(RelayConfig *relay) {
    /* Static, since unfinished lookups keep using it. */
    static Buffer candidates;
    struct ifaddrs *interfaces = NULL;
    AUTO_STRV char **warned = NULL;

    if (relay->report.n_errors > 0)
        return;
    candidates = (Buffer){0};
    for (const PoolConfig *pool = relay->pools; pool < relay->pools + relay->n_pools; pool++)
        for (const ServerConfig *s = pool->servers; s < pool->servers + pool->n_servers; s++)
            if (s->sandbox.is_on &&
                (s->sandbox.network == NETWORK_PUBLIC || s->sandbox.network == NETWORK_LISTED))
                add_candidates(relay, pool, s, &candidates);
    if (candidates.size == 0)
        return;

    Candidate *all = (Candidate *)candidates.data;
    size_t count = candidates.size / sizeof *all;
    bool all_finished = resolve(all, count);
    getifaddrs(&interfaces);
    for (Candidate *c = all; c < all + count; c++) {
        if (c > all && c->server != c[-1].server)
            strv_clear(&warned);
        check_candidate(relay, c, interfaces, &warned);
        if (c->lookup.ar_name && gai_error(&c->lookup) == 0)
            freeaddrinfo(c->lookup.ar_result);
    }
    freeifaddrs(interfaces);
    if (all_finished)
        buffer_clear(&candidates);
}
