/*
 * Runs the host's blocking resolver in threads. Concurrent requests for the same name and type
 * share one lookup. A thread touches only its own Lookup, and hands it back through a pipe.
 */
#pragma once

#include "egress/dns.h"
#include "lib/base/loop.h"

#define LOOKUP_ADDRESSES_MAX 32

/* This type gets the addresses of both families from getaddrinfo(). Other types use res_query(). */
#define LOOKUP_ADDRESSES ns_t_a

typedef struct LookupResult {
    ns_rcode code;
    IpAddress addresses[LOOKUP_ADDRESSES_MAX];
    size_t n_addresses;
    Slice message; /* the DNS answer for other types, if it has records */
} LookupResult;

/* To cancel the wait, remove `node` from its list. */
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

/* `done` is called from the event loop. Returns -EBUSY if too many lookups are queued. */
int lookup_start(Lookups *all, const char *name, uint16_t type, LookupWaiter *waiter);
