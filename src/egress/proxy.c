#include "egress/proxy.h"

#include <errno.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"

static const char *get_variable(char *const *env, const char *lower, const char *upper) {
    return strv_env_get(env, slice_of(lower)) ?: strv_env_get(env, slice_of(upper));
}

/*
 * A no_proxy item is a name with its subdomains, an address or a network. Without a port, it
 * matches every port.
 */
static bool exception_fits(Slice exception, const char *host, unsigned port) {
    AUTO_BUFFER Buffer own = {0}, below = {0};
    IpAddress address;
    IpText text;
    HostItem item;

    slice_eat(&exception, SLICE("*"));
    slice_eat(&exception, SLICE("."));
    buffer_append(&own, ip_address_parse(exception, &address)
                            ? slice_of(ip_address_format(&address, &text))
                            : exception);
    buffer_printf(&below, "*.%s", buffer_string(&own));
    return !own.failed && !below.failed && host_item_parse(buffer_string(&own), &item) &&
           host_list_has((char *[]){own.data, below.data, NULL}, slice_of(host),
                         item.ports[0] == item.ports[1] ? port : ANY_PORT);
}

static bool is_excepted(char *const *env, const char *host, unsigned port) {
    const char *rest = get_variable(env, "no_proxy", "NO_PROXY") ?: "";

    for (size_t size; (size = strcspn(rest += strspn(rest, ", "), ", ")) > 0; rest += size)
        if (slice_is((Slice){rest, size}, "*") || exception_fits((Slice){rest, size}, host, port))
            return true;
    return false;
}

bool proxy_find(char *const *env, const char *host, unsigned port, ProxyUrl *proxy) {
    const char *plain = port == HTTPS_PORT ? NULL : get_variable(env, "http_proxy", "HTTP_PROXY"),
               *secure = port == HTTP_PORT ? NULL : get_variable(env, "https_proxy", "HTTPS_PROXY");
    const char *url = secure ?: plain ?: get_variable(env, "all_proxy", "ALL_PROXY");

    return url && !is_excepted(env, host, port) && proxy_url_parse(url, proxy);
}

void proxy_write_request(Buffer *out, const ProxyUrl *proxy, const char *host, unsigned port) {
    buffer_printf(out, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", host, port, host, port);
    if (proxy->userinfo.data)
        buffer_printf(out, "Proxy-Authorization: Basic %.*s\r\n", SLICE_ARGS(proxy->userinfo));
    buffer_printf(out, "\r\n");
}

int proxy_parse_answer(Slice bytes, unsigned *status) {
    Slice rest = bytes, line, version;
    uint64_t code;

    if (!slice_split(&rest, '\n', &line))
        return bytes.size < PROXY_ANSWER_SIZE_MAX ? 0 : -EBADMSG;
    if (!slice_split(&line, ' ', &version) || !slice_starts_with(version, SLICE("HTTP/1.")) ||
        !decimal_parse(slice_head(line, 3), &code))
        return -EBADMSG;
    *status = (unsigned)code;
    while (slice_split(&rest, '\n', &line))
        if (slice_trim(line).size == 0)
            return (int)(bytes.size - rest.size);
    return bytes.size < PROXY_ANSWER_SIZE_MAX ? 0 : -EBADMSG;
}
