/*
 * Where a sandbox may go, and by which way. The verdict is on the very address that is then
 * connected to, so it does not matter what a name resolves to, or when.
 */
#pragma once

#include "egress/names.h"
#include "egress/proxy.h"

typedef struct EgressPolicy {
    Network network;
    char **hosts;
    char **secret_hosts; /* those that are given a key */
    char *const *proxy_env;
    ResolvedNames names;
    int routes; /* a netlink socket in the host's network */
} EgressPolicy;

/* It borrows from the orders. */
int policy_init(EgressPolicy *p, const KeeperOrders *orders);

typedef struct EgressRoute {
    HostReport report; /* `to` is what is connected to */
    bool is_for_injector;
    bool has_proxy;
    bool is_by_name; /* the proxy is to find the address */
    ProxyUrl proxy;
} EgressRoute;

/* `protocol` is IPPROTO_TCP or IPPROTO_UDP. */
EgressRoute policy_route(EgressPolicy *p, int protocol, const IpEndpoint *wanted);

/* Whether the host's resolver may hear of it. Otherwise a query could carry data out. */
bool policy_may_look_up(const EgressPolicy *p, const char *name);
/* Whether a proxy is asked for it by name, so that we need not be able to resolve it. */
bool policy_leaves_to_proxy(const EgressPolicy *p, const char *name);

/* Whether something of the host's loopback on that port may be reached. */
bool policy_opens_loopback(const EgressPolicy *p, uint16_t port);

bool policy_host_has_route(const EgressPolicy *p, const IpAddress *address);
/* Whether it is a public address, and not one of this host's. */
bool policy_is_on_internet(const EgressPolicy *p, const IpAddress *address);
