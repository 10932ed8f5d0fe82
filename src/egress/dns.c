#include "egress/dns.h"

#include <ctype.h>
#include <resolv.h>

#include "lib/http/url.h"

#define TIME_TO_LIVE_SECONDS 30
#define POINTER_TO_QUESTION (NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)

static uint16_t read_u16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static void write_u16(Buffer *out, size_t value) {
    buffer_append(out, (Slice){(char[]){(char)(value >> 8), (char)value}, 2});
}

static void keep_name(DnsQuery *query, const char *name) {
    Authority authority;

    if (authority_parse(slice_of(name), &authority) && !authority.port.data && *name != '[')
        for (size_t i = 0; i < authority.host.size; i++)
            query->name[i] = (char)tolower((unsigned char)name[i]);
}

bool dns_query_parse(Slice bytes, DnsQuery *query) {
    const uint8_t *start = (const uint8_t *)bytes.data;
    char name[NS_MAXDNAME];
    HEADER header;

    if (bytes.size < sizeof header)
        return false;
    memcpy(&header, start, sizeof header);

    const uint8_t *question = start + sizeof header;
    int size = dn_expand(start, start + bytes.size, question, name, sizeof name);
    if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1 || size < 0 ||
        size > NS_MAXCDNAME || sizeof header + (size_t)size + NS_QFIXEDSZ > bytes.size ||
        read_u16(question + size + 2) != ns_c_in)
        return false;
    *query = (DnsQuery){ntohs(header.id), read_u16(question + size),
                        .question_size = (size_t)size + NS_QFIXEDSZ};
    memcpy(query->question, question, query->question_size);
    keep_name(query, name);
    return true;
}

void dns_write_answer(Buffer *out, const DnsQuery *query, ns_rcode code, const IpAddress *addresses,
                      size_t count) {
    AUTO_BUFFER Buffer records = {0};
    uint16_t n_records = 0;

    for (const IpAddress *a = addresses; a < addresses + count && n_records < DNS_ADDRESSES_MAX;
         a++) {
        Slice data = ip_address_bytes(a);
        size_t words[] = {POINTER_TO_QUESTION,  query->type, ns_c_in, 0,
                          TIME_TO_LIVE_SECONDS, data.size};

        if (query->type != (ip_address_family(a) == AF_INET ? ns_t_a : ns_t_aaaa))
            continue;
        for (size_t i = 0; i < ELEMENTSOF(words); i++)
            write_u16(&records, words[i]);
        buffer_append(&records, data);
        n_records++;
    }

    HEADER header = {.id = htons(query->id),
                     .qr = 1,
                     .rd = 1,
                     .ra = 1,
                     .rcode = code,
                     .qdcount = htons(1),
                     .ancount = htons(n_records)};
    buffer_append(out, (Slice){(char *)&header, sizeof header});
    buffer_append(out, (Slice){(const char *)query->question, query->question_size});
    buffer_append(out, buffer_slice(&records));
    out->failed |= records.failed;
}

/* Copies the query's own question, since a client may check that its letter case is unchanged. */
void dns_write_forwarded(Buffer *out, const DnsQuery *query, Slice answer) {
    if (answer.size < NS_HFIXEDSZ + query->question_size) {
        dns_write_answer(out, query, ns_r_servfail, &(IpAddress){0}, 0);
        return;
    }
    write_u16(out, query->id);
    buffer_append(out, slice_skip(slice_take(&answer, NS_HFIXEDSZ), 2));
    buffer_append(out, (Slice){(const char *)query->question, query->question_size});
    buffer_append(out, slice_skip(answer, query->question_size));
}
