/* Parses DNS queries and writes answers (RFC 1035). No I/O. */
#pragma once

#include <arpa/nameser.h>

#include "lib/http/host-list.h"

/* This many addresses and a typical name fit into the 512 bytes that every client accepts. */
#define DNS_ADDRESSES_MAX 12

typedef struct DnsQuery {
    uint16_t id, type;
    char name[HOST_NAME_SIZE]; /* in lower case; empty if it is not a valid host name */
    uint8_t question[NS_MAXCDNAME + NS_QFIXEDSZ];
    size_t question_size;
} DnsQuery;

bool dns_query_parse(Slice bytes, DnsQuery *query);

static inline bool dns_query_is_for_address(const DnsQuery *query) {
    return query->type == ns_t_a || query->type == ns_t_aaaa;
}

/* Includes only the addresses of the type that the query asks for. */
void dns_write_answer(Buffer *out, const DnsQuery *query, ns_rcode code, const IpAddress *addresses,
                      size_t count);

/* Rewrites an upstream server's answer as the answer to `query`. */
void dns_write_forwarded(Buffer *out, const DnsQuery *query, Slice answer);
