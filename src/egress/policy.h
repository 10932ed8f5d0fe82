/*
 * Decides where a sandbox may connect to, and by which route. Blocks DNS rebinding: the verdict is
 * on the very address that is then connected to, whatever a name resolves to at other times.
 */
#pragma once

#include "egress/names.h"
#include "egress/proxy.h"

typedef struct EgressPolicy {
    Network network;
    char **hosts;
    char **secret_hosts; /* the hosts that the injector sends a key to */
    char *const *proxy_env;
    ResolvedNames names;
    int routes; /* a netlink socket in the host's network */
} EgressPolicy;

/* The policy borrows from `orders`, which must outlive it. */
int policy_init(EgressPolicy *p, const KeeperOrders *orders);

typedef struct EgressRoute {
    HostReport report; /* its `to` is the address to connect to */
    bool is_for_injector;
    bool has_proxy;
    bool is_by_name; /* the proxy resolves the name */
    ProxyUrl proxy;
} EgressRoute;

/* `protocol` is IPPROTO_TCP or IPPROTO_UDP. */
EgressRoute policy_route(EgressPolicy *p, int protocol, const IpEndpoint *wanted);

/* Returns true if the name may go to the host's resolver. Other queries could leak data. */
bool policy_may_look_up(const EgressPolicy *p, const char *name);
/* Returns true if a proxy is asked for this host by name, so that we need not resolve it. */
bool policy_proxy_resolves(const EgressPolicy *p, const char *name);

/* Returns true if that port of the host's loopback may be reached. */
bool policy_opens_loopback(const EgressPolicy *p, uint16_t port);

bool policy_host_has_route(const EgressPolicy *p, const IpAddress *address);
/* Returns true if the address is public, and is not one of this host's. */
bool policy_is_on_internet(const EgressPolicy *p, const IpAddress *address);
