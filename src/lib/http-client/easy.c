#include "lib/http-client/easy.h"

#include "lib/base/strv.h"
#include "lib/http/url.h"

#include <errno.h>

#define CONNECT_SECONDS 20L

/* Proxies silently drop idle connections, which only a keep-alive probe detects. */
#define KEEPALIVE_SECONDS 30L

static int add_header(CurlEasy *e, const char *line) {
    Slice value = slice_of(line), name;
    AUTO_BUFFER Buffer empty = {0};

    /* libcurl treats "Name:" as "omit this header", and sends an empty one for "Name;". */
    if (slice_split(&value, ':', &name) && slice_is(value, " "))
        buffer_printf(&empty, "%.*s;", SLICE_ARGS(name));

    struct curl_slist *longer = curl_slist_append(e->headers, empty.data ?: line);
    e->headers = longer ?: e->headers;
    return longer ? 0 : -ENOMEM;
}

/* Returns the value of the first of the names that is set. */
static const char *variable(char *const *env, const char *const *names) {
    for (const char *value; *names; names++)
        if ((value = strv_env_get(env, slice_of(*names))) && *value)
            return value;
    return NULL;
}

#define VARIABLE(env, ...) variable(env, (const char *[]){__VA_ARGS__, NULL})

HttpNetwork http_network_of(char *const *env) {
    return (HttpNetwork){VARIABLE(env, "SSL_CERT_FILE", "CURL_CA_BUNDLE"),
                         VARIABLE(env, "SSL_CERT_DIR"),
                         VARIABLE(env, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
                         VARIABLE(env, "no_proxy", "NO_PROXY"), VARIABLE(env, URL_PUBLIC_ONLY)};
}

/* libcurl reads the variables for a proxy, but only the curl command those for certificates. */
static void set_network(CURL *curl, const HttpNetwork *given) {
    HttpNetwork usual = http_network_of(environ);

    if (given->ca_file || usual.ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, given->ca_file ?: usual.ca_file);
    if (given->ca_dir || usual.ca_dir)
        curl_easy_setopt(curl, CURLOPT_CAPATH, given->ca_dir ?: usual.ca_dir);
    curl_easy_setopt(curl, CURLOPT_PROXY, given->proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, given->no_proxy);
}

/* Blocks DNS rebinding: checks the very address that is about to be connected to. */
static curl_socket_t open_if_public(void *easy, curlsocktype purpose, struct curl_sockaddr *to) {
    IpEndpoint endpoint = ip_endpoint_of(&to->addr);
    CurlEasy *e = easy;

    if (!e->has_private_name && (target_is_public(&endpoint, e->may_reach_own) ||
                                 (e->proxy && target_is_proxy(e->proxy, &endpoint))))
        return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    e->was_not_public = true;
    return CURL_SOCKET_BAD;
}

/* A proxy connects for us, so there the name is all that can be checked. */
static int keep_public(CurlEasy *e, const HttpClientRequest *request) {
    const char *proxy = request->network.proxy ?: http_network_of(environ).proxy;

    e->has_private_name = proxy && target_is_private(request->url, e->may_reach_own);
    curl_easy_setopt(e->curl, CURLOPT_OPENSOCKETFUNCTION, open_if_public);
    curl_easy_setopt(e->curl, CURLOPT_OPENSOCKETDATA, e);
    curl_easy_setopt(e->curl, CURLOPT_FRESH_CONNECT, (long)e->has_private_name);
    return !proxy || (e->proxy = strdup(proxy)) ? 0 : -ENOMEM;
}

int easy_init(CurlEasy *e, const HttpClientRequest *request) {
    *e = (CurlEasy){.curl = curl_easy_init()};

    int r = e->curl ? add_header(e, "Expect:") : -ENOMEM;
    for (char *const *line = request->headers; r == 0 && line && *line; line++)
        r = add_header(e, *line);
    if (r < 0)
        return r;

    curl_easy_setopt(e->curl, CURLOPT_URL, request->url);
    curl_easy_setopt(e->curl, CURLOPT_PROTOCOLS_STR, "https,http");
    /* With HTTP/2 we could not tell which calls a dead connection had delivered. */
    curl_easy_setopt(e->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(e->curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(e->curl, CURLOPT_HTTPHEADER, e->headers);
    curl_easy_setopt(e->curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(e->curl, CURLOPT_ERRORBUFFER, e->error);
    curl_easy_setopt(e->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(e->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(e->curl, CURLOPT_TIMEOUT_MS, (long)(request->timeout / MSEC));
    curl_easy_setopt(e->curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(e->curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    curl_easy_setopt(e->curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS / 3);
    curl_easy_setopt(e->curl, CURLOPT_CUSTOMREQUEST, request->method);
    set_network(e->curl, &request->network);
    if (request->body.data) {
        curl_easy_setopt(e->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(e->curl, CURLOPT_POSTFIELDS, request->body.data);
    }
    e->may_reach_own = !request->network.is_public_only && !http_network_of(environ).is_public_only;
    return request->is_untrusted || !e->may_reach_own ? keep_public(e, request) : 0;
}

void easy_clear(CurlEasy *e) {
    curl_easy_cleanup(TAKE_PTR(e->curl));
    curl_slist_free_all(TAKE_PTR(e->headers));
    free(TAKE_PTR(e->proxy));
}

long easy_status(const CurlEasy *e) {
    long status = 0;

    curl_easy_getinfo(e->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static const char *nth_header(const CurlEasy *e, const char *name, size_t n) {
    struct curl_header *header;

    return curl_easy_header(e->curl, name, n, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

const char *easy_header(const CurlEasy *e, const char *name) {
    return nth_header(e, name, 0);
}

void easy_write_headers(Buffer *out, const CurlEasy *e, const char *name) {
    const char *value;

    for (size_t n = 0; n < 16 && (value = nth_header(e, name, n)); n++)
        buffer_printf(out, "%s%s", n > 0 ? ", " : "", value);
}

const char *easy_location(const CurlEasy *e) {
    char *location = NULL;

    curl_easy_getinfo(e->curl, CURLINFO_REDIRECT_URL, &location);
    return location;
}

static const char *kind_of_failure(const CurlEasy *e, CURLcode code) {
    long tunnel = 0;

    curl_easy_getinfo(e->curl, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    if (tunnel >= 300 || code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_PROXY)
        return "the proxy has failed";
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return "its name is not in the DNS";
    case CURLE_COULDNT_CONNECT:
        return "there is no connection to it, or to the proxy";
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return "TLS has failed";
    case CURLE_OPERATION_TIMEDOUT:
        return "it has not answered in time";
    default:
        return "the connection has ended early";
    }
}

void easy_explain(Buffer *out, const CurlEasy *e, CURLcode code) {
    if (e->was_not_public && code == CURLE_COULDNT_CONNECT)
        buffer_printf(out, "it is not at a public address");
    else
        buffer_printf(out, "%s (%s)", kind_of_failure(e, code),
                      *e->error ? e->error : curl_easy_strerror(code));
}
