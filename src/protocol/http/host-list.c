#include "protocol/http/host-list.h"

#include "base/ip-address.h"
#include "base/text.h"
#include "protocol/http/url.h"

static bool parse(const char *item, Authority *authority, bool *is_domain) {
    Slice text = slice_of(item);

    *is_domain = slice_eat(&text, SLICE("*."));
    return authority_parse(text, authority);
}

const char *host_list_fault(const char *item) {
    struct sockaddr_storage address;
    Authority given;
    bool is_domain;

    if (!parse(item, &given, &is_domain) || slice_is(given.port, "0") ||
        (ip_address_parse(given.host, &address) ? is_domain : given.host.data[0] == '['))
        return "must be a host with no scheme or path, such as \"api.example.com\", "
               "\"*.example.com:8443\" or \"[::1]:5432\"";
    return NULL;
}

static bool host_fits(Slice listed, bool is_domain, Slice host) {
    struct sockaddr_storage a, b;

    if (ip_address_parse(host, &a))
        return ip_address_parse(listed, &b) && memcmp(&a, &b, sizeof a) == 0;
    if (!is_domain)
        return slice_equal_nocase(listed, host);
    return host.size > listed.size + 1 && host.data[host.size - listed.size - 1] == '.' &&
           slice_equal_nocase(listed, slice_skip(host, host.size - listed.size));
}

bool host_list_has(char *const *list, Slice host, unsigned port) {
    for (; list && *list; list++) {
        Authority listed;
        uint64_t wanted;
        bool is_domain;

        if (parse(*list, &listed, &is_domain) && host_fits(listed.host, is_domain, host) &&
            (decimal_parse(listed.port, &wanted) ? port == wanted : port == 80 || port == 443))
            return true;
    }
    return false;
}
