/* What a sandbox, its name server and a proxy send to the egress; and lists of hosts. */
#include "egress/dns.h"
#include "egress/packet.h"
#include "egress/proxy.h"
#include "fuzz.h"

static void fuzz_packet(Slice input, IpAddress address, int protocol) {
    Packet packet = {.from.address = address, .to.address = address}, again = packet;
    AUTO_BUFFER Buffer refusal = {0}, copy = {0};

    if (!packet_parse(input, protocol, &packet))
        return;
    packet_write_refusal(&refusal, &packet);
    if (packet.kind != PACKET_DATAGRAM)
        return;

    /* An IPv6 socket gives what follows the 40 bytes of the header. */
    packet_write_datagram(&copy, &packet.from, &packet.to, packet.payload);
    assert(packet_parse(
        slice_skip(buffer_slice(&copy), ip_address_family(&address) == AF_INET ? 0 : 40), protocol,
        &again));
    assert(slice_equal(packet.payload, again.payload) && ip_endpoint_equal(&packet.to, &again.to));
}

static void fuzz_dns(Slice input) {
    AUTO_BUFFER Buffer answer = {0}, passed_on = {0};
    DnsQuery query;

    if (!dns_query_parse(input, &query))
        return;
    /* It goes into a CONNECT line, the log, and the list that an administrator pastes. */
    assert(strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == strlen(query.name));
    dns_write_answer(&answer, &query, ns_r_noerror, (IpAddress[]){IP_V4_LOOPBACK, IP_V6_LOOPBACK},
                     2);
    dns_write_forwarded(&passed_on, &query, input);
    assert(memcmp(answer.data, input.data, 2) == 0 && passed_on.size == input.size);
}

static void fuzz_settings(Slice input) {
    AUTO_BUFFER Buffer proxy = {0}, exceptions = {0}, request = {0};
    AUTO_FREE char *item = slice_dup(input);
    ProxyUrl url;

    buffer_printf(&proxy, "https_proxy=%s", item);
    buffer_printf(&exceptions, "no_proxy=%s", item);

    /* As the pool prepares them. */
    char *env[] = {buffer_take(&proxy), exceptions.data, NULL};
    assert(proxy_variables_encode(env, &(bool){false}) == 0);
    if (proxy_find(env, "a.example", 443, &url)) {
        proxy_write_request(&request, &url, "a.example", 443);
        assert(strstr(request.data, "\r\n\r\n") == request.data + request.size - 4);
    }
    free(env[0]);
    if (host_list_has((char *[]){item, NULL}, SLICE("10.0.0.1"), 443))
        assert(!host_list_fault(item) &&
               !host_list_has((char *[]){item, NULL}, SLICE("a.example"), 443));
}

static void fuzz(Slice input) {
    for (int i = 0; i < 4; i++)
        fuzz_packet(input, i % 2 ? IP_V4_LOOPBACK : IP_V6_LOOPBACK,
                    i / 2 ? IPPROTO_TCP : IPPROTO_UDP);
    fuzz_dns(input);
    fuzz_settings(input);
    assert(proxy_parse_answer(input, &(unsigned){0}) <= (int)input.size);
}
