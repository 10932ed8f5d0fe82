/* DNS queries and their answers, as RFC 1035 has them. Bytes in, bytes out. */
#pragma once

#include <arpa/nameser.h>

#include "lib/http/host-list.h"

/* So many addresses fit into the 512 bytes that any client takes, beside a name of usual length. */
#define DNS_ADDRESSES_MAX 12

typedef struct DnsQuery {
    uint16_t id, type;
    char name[HOST_NAME_SIZE]; /* in lower case; empty unless it is one that a host may have */
    uint8_t question[NS_MAXCDNAME + NS_QFIXEDSZ];
    size_t question_size;
} DnsQuery;

bool dns_query_parse(Slice bytes, DnsQuery *query);

static inline bool dns_query_is_for_address(const DnsQuery *query) {
    return query->type == ns_t_a || query->type == ns_t_aaaa;
}

/* With those of the addresses that are of the type which it asks for. */
void dns_write_answer(Buffer *out, const DnsQuery *query, ns_rcode code, const IpAddress *addresses,
                      size_t count);

/* The answer of another server, as one to this query. */
void dns_write_passed_on(Buffer *out, const DnsQuery *query, Slice answer);
