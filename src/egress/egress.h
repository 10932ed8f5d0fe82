/* The state that the egress's three services (DNS, TCP and UDP) share. */
#pragma once

#include "egress/capture.h"
#include "egress/lookup.h"
#include "egress/policy.h"

typedef struct Egress {
    Netns netns;
    Capture capture;
    EgressPolicy policy;
    Lookups lookups;
} Egress;

/* Finds the route, and reports the attempt to the pool. */
EgressRoute egress_route(Egress *e, int protocol, const IpEndpoint *wanted);

/*
 * Reports a failure to the pool; the sandbox never sees the cause. `cause` continues the sentence
 * "HOST:PORT ...".
 */
void egress_report_failure(const HostReport *attempt, const char *cause);

/*
 * Returns a non-blocking socket in the host's network, connected or connecting; or a negative
 * errno.
 */
int egress_connect(int type, const IpEndpoint *to);
