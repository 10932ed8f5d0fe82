/* The parts of the egress that its three services share. */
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

/* Finds the route, and tells the pool of the attempt. */
EgressRoute egress_route(Egress *e, int protocol, const IpEndpoint *wanted);

/* The sandbox learns only that it has failed. `cause` continues the sentence "HOST:PORT ...". */
void egress_report_failure(const HostReport *attempt, const char *cause);

/* A non-blocking socket in the host's network, which is connected or on its way; or a negative
 * errno. */
int egress_connect(int type, const IpEndpoint *to);
