#include "lib/http/host-list.h"

#include "lib/base/text.h"
#include "lib/http/url.h"

static bool parse_port(Slice text, HostItem *item) {
    uint64_t port = ANY_PORT;

    if (!text.data)
        return true;
    if (!slice_is(text, "*") &&
        (!decimal_parse(text, &port) || port == ANY_PORT || port > UINT16_MAX))
        return false;
    item->ports[0] = item->ports[1] = (uint16_t)port;
    return true;
}

/* `rest` follows the slash. */
static bool parse_network(Slice address, Slice rest, HostItem *item) {
    Slice length;
    uint64_t bits;
    bool has_port = slice_split(&rest, ':', &length);

    if (!ip_address_parse(address, &item->network) || !decimal_parse(length, &bits) ||
        bits > 8 * ip_address_bytes(&item->network).size)
        return false;
    item->bits = (unsigned)bits;
    return !has_port || parse_port(rest, item);
}

bool host_item_parse(const char *text, HostItem *item) {
    Slice rest = slice_of(text), host;
    Authority authority;

    *item = (HostItem){.ports = {HTTP_PORT, HTTPS_PORT}};
    if (slice_split(&rest, '/', &host))
        return parse_network(host, rest, item);
    item->is_domain = slice_eat(&host, SLICE("*."));

    bool has_any_port = slice_is(slice_skip(host, host.size - MIN(host.size, 2)), ":*");
    if (!authority_parse(slice_head(host, host.size - (has_any_port ? 2 : 0)), &authority) ||
        (has_any_port && authority.port.data) ||
        !parse_port(has_any_port ? SLICE("*") : authority.port, item))
        return false;
    if (!ip_address_parse(authority.host, &item->network)) {
        item->name = authority.host;
        return item->name.data[0] != '[';
    }
    item->bits = 8 * (unsigned)ip_address_bytes(&item->network).size;
    return !item->is_domain;
}

const char *host_list_fault(const char *text) {
    HostItem item;

    if (!host_item_parse(text, &item))
        return "must be a host with no scheme or path, and with one port or \"*\", such as "
               "\"api.example.com\", "
               "\"*.example.com:8443\", \"[::1]:5432\" or \"10.1.0.0/16:*\"";
    return !item.name.data && item.ports[0] == ANY_PORT && ip_address_is_loopback(&item.network)
               ? "must have a port, since the others of a sandbox's loopback are its own"
               : NULL;
}

static bool has_port(const HostItem *item, unsigned port) {
    return port == ANY_PORT || item->ports[0] == ANY_PORT || port == item->ports[0] ||
           port == item->ports[1];
}

static bool has_name(const HostItem *item, Slice name) {
    if (!item->is_domain)
        return slice_equal_nocase(item->name, name);
    return name.size > item->name.size + 1 && name.data[name.size - item->name.size - 1] == '.' &&
           slice_equal_nocase(item->name, slice_skip(name, name.size - item->name.size));
}

bool host_list_has_address(char *const *list, const IpEndpoint *endpoint) {
    for (HostItem item; list && *list; list++)
        if (host_item_parse(*list, &item) && !item.name.data && has_port(&item, endpoint->port) &&
            ip_address_is_within(&endpoint->address, &item.network, item.bits))
            return true;
    return false;
}

bool host_list_has(char *const *list, Slice host, unsigned port) {
    IpEndpoint endpoint = {.port = (uint16_t)port};

    if (ip_address_parse(host, &endpoint.address))
        return host_list_has_address(list, &endpoint);
    for (HostItem item; list && *list; list++)
        if (host_item_parse(*list, &item) && item.name.data && has_port(&item, port) &&
            has_name(&item, host))
            return true;
    return false;
}

void host_item_write(Buffer *out, const char *host, unsigned port) {
    buffer_append(out, slice_of(host));
    if (port != HTTP_PORT && port != HTTPS_PORT)
        buffer_printf(out, ":%u", port);
}
