#include "lib/http-client/target.h"

#include <curl/curl.h>
#include <errno.h>
#include <fnmatch.h>
#include <netdb.h>

#include "lib/base/strv.h"
#include "lib/http/url.h"

static void url_free(CURLU **url) {
    curl_url_cleanup(*url);
}

/* Returns NULL if the part is missing or either URL is invalid. `reference` may be NULL. */
static char *get_part(const char *base, const char *reference, CURLUPart which) {
    CLEANUP(url_free) CURLU *url = curl_url();
    char *part = NULL;

    if (url && curl_url_set(url, CURLUPART_URL, base, 0) == CURLUE_OK &&
        (!reference || curl_url_set(url, CURLUPART_URL, reference, 0) == CURLUE_OK))
        curl_url_get(url, which, &part, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);

    char *copy = part ? strdup(part) : NULL;
    curl_free(part);
    return copy;
}

static bool has_scheme(const char *url, const char *wanted) {
    AUTO_FREE char *scheme = get_part(url, NULL, CURLUPART_SCHEME);

    return scheme && strcmp(scheme, wanted) == 0;
}

bool target_is_loopback(const char *url) {
    AUTO_FREE char *host = get_part(url, NULL, CURLUPART_HOST);
    Authority authority;

    return host && authority_parse(slice_of(host), &authority) && authority_is_loopback(&authority);
}

bool target_is_same_origin(const char *a, const char *b) {
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};

    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        AUTO_FREE char *first = get_part(a, NULL, parts[i]), *second = get_part(b, NULL, parts[i]);
        if (!first || !second || strcasecmp(first, second) != 0)
            return false;
    }
    return true;
}

const char *target_fault(const char *url) {
    const char *fault = url_fault_for_request(url);
    AUTO_BUFFER Buffer shown = {0};

    url_write_origin(&shown, slice_of(url));
    return fault
               ?: target_is_same_origin(url, buffer_string(&shown)) ? NULL
                                                                    : "has no valid host and port";
}

bool target_is_secure(const char *url) {
    AUTO_FREE char *user = get_part(url, NULL, CURLUPART_USER);

    return !user && !target_fault(url) && (has_scheme(url, "https") || target_is_loopback(url));
}

bool target_may_follow(const char *from, const char *to) {
    return target_is_secure(to) && (!target_is_loopback(to) || target_is_loopback(from)) &&
           (has_scheme(to, "https") || !has_scheme(from, "https"));
}

char *target_resolve(const char *base, const char *reference) {
    return get_part(base, reference, CURLUPART_URL);
}

/* Names that can only lead into a private network, though we may be unable to resolve them. */
static bool is_internal_name(const char *host) {
    char *globs[] = {"*.localhost", "*.local", "*.localdomain", "*.internal", "*.intranet", "*.lan",
                     "*.corp",      "*.home",  "*.arpa",        "*.",         NULL};

    return !strchr(host, '.') || strv_find_glob(globs, host, FNM_CASEFOLD);
}

static void addresses_free(struct addrinfo **addresses) {
    if (*addresses)
        freeaddrinfo(*addresses);
}

/* Returns NULL if the name does not resolve. */
static struct addrinfo *resolve(const char *host, const char *port) {
    AUTO_FREE char *bare =
        host ? strndup(host + (*host == '['), strcspn(host + (*host == '['), "]")) : NULL;
    struct addrinfo *found = NULL;

    return bare && getaddrinfo(bare, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                               &found) == 0
               ? found
               : NULL;
}

/* The kernel reaches an address of its own from that very address. This sends no packet. */
bool target_is_public(const IpEndpoint *endpoint, bool may_be_own) {
    if (!ip_address_is_public(&endpoint->address))
        return false;
    if (may_be_own)
        return true;

    SocketAddress to, from;
    socklen_t size = ip_endpoint_to_socket(&(IpEndpoint){endpoint->address, 1}, &to);
    AUTO_CLOSE int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, &to.any, size) < 0 || getsockname(fd, &from.any, &size) < 0)
        return errno == ENETUNREACH || errno == EHOSTUNREACH || errno == EAFNOSUPPORT ||
               errno == EADDRNOTAVAIL;

    IpEndpoint source = ip_endpoint_of(&from.any);
    return !ip_address_equal(&source.address, &endpoint->address);
}

bool target_is_private(const char *url, bool may_be_own) {
    AUTO_FREE char *host = get_part(url, NULL, CURLUPART_HOST);
    CLEANUP(addresses_free) struct addrinfo *found = resolve(host, NULL);

    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        IpEndpoint endpoint = ip_endpoint_of(a->ai_addr);

        if (!target_is_public(&endpoint, may_be_own))
            return true;
    }
    return !found && (!host || is_internal_name(host));
}

bool target_is_proxy(const char *proxy, const IpEndpoint *endpoint) {
    CLEANUP(url_free) CURLU *url = curl_url();
    char *host = NULL, *port = NULL;
    bool is_it = false;

    if (url && curl_url_set(url, CURLUPART_URL, proxy,
                            CURLU_NON_SUPPORT_SCHEME | CURLU_GUESS_SCHEME) == CURLUE_OK) {
        curl_url_get(url, CURLUPART_HOST, &host, 0);
        curl_url_get(url, CURLUPART_PORT, &port, 0);
    }

    /* The default ports are libcurl's. */
    CLEANUP(addresses_free)
    struct addrinfo *found = resolve(host, port ?: has_scheme(proxy, "https") ? "443" : "1080");
    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        IpEndpoint own = ip_endpoint_of(a->ai_addr);

        is_it |= ip_endpoint_equal(&own, endpoint);
    }
    curl_free(host);
    curl_free(port);
    return is_it;
}
