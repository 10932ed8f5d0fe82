#include "lib/contract/egress.h"

#include <fnmatch.h>

#include "lib/base/text.h"
#include "lib/http/url.h"

char *const trust_variables[] = {
    "AWS_CA_BUNDLE",      "CURL_CA_BUNDLE",    "DENO_CERT",
    "GIT_SSL_CAINFO",     "HTTPLIB2_CA_CERTS", "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE",     NULL,
};

bool proxy_url_parse(const char *text, ProxyUrl *url) {
    const char *start =
        strncasecmp(text, "http://", strlen("http://")) == 0 ? text + strlen("http://") : text;
    const char *at = strrchr(start, '@'), *host = at ? at + 1 : start;
    uint64_t port = HTTP_PORT;
    Authority authority;

    if (strstr(start, "://") || !authority_parse((Slice){host, strcspn(host, "/")}, &authority))
        return false;
    if (authority.port.data)
        decimal_parse(authority.port, &port);
    *url = (ProxyUrl){.port = (uint16_t)port,
                      .userinfo = at ? (Slice){start, (size_t)(at - start)} : SLICE_NONE};
    slice_copy_to(url->host, authority.host);
    return true;
}

bool proxy_variable_is_for_egress(const char *assignment) {
    return fnmatch("no_proxy=*", assignment, FNM_CASEFOLD) == 0 ||
           (fnmatch("@(http|https|all)_proxy=*", assignment, FNM_CASEFOLD | FNM_EXTMATCH) == 0 &&
            proxy_url_parse(strchr(assignment, '=') + 1, &(ProxyUrl){0}));
}
