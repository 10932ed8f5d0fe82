/*
 * Asks the host's resolver, which blocks, in threads. Whoever wants what is being looked up already
 * waits for that. A thread touches only its own Lookup, and hands it back through a pipe.
 */
#pragma once

#include "egress/dns.h"
#include "lib/base/loop.h"

#define LOOKUP_ADDRESSES_MAX 32

/* As a type: the addresses of both families, by getaddrinfo(). Any other goes to the DNS. */
#define LOOKUP_ADDRESSES ns_t_a

typedef struct LookupResult {
    ns_rcode code;
    IpAddress addresses[LOOKUP_ADDRESSES_MAX];
    size_t n_addresses;
    Slice message; /* for another type, if it has records */
} LookupResult;

/* It stops waiting when it is taken out of its list. */
typedef struct LookupWaiter {
    List node;
    void (*done)(struct LookupWaiter *waiter, const LookupResult *result);
} LookupWaiter;

typedef struct Lookups {
    List running, queued;
    size_t n_running, n_queued;
    Watch finished;
    int finished_writer;
} Lookups;

int lookups_init(Lookups *all);

/* `done` is called from the loop. Fails with -EBUSY if too many are under way. */
int lookup_start(Lookups *all, const char *name, uint16_t type, LookupWaiter *waiter);
