#include "keys/fetch.h"

#include <curl/curl.h>

#include "base/json.h"
#include "protocol/http/url.h"
#include "protocol/token/jwk.h"

#define DOCUMENT_MAX MIB
#define TIMEOUT_SECONDS 10L
#define REDIRECTIONS_MAX 5

static size_t on_data(char *data, size_t size, size_t count, void *body) {
    buffer_append(body, (Slice){data, size * count});
    return ((Buffer *)body)->failed || ((Buffer *)body)->size > DOCUMENT_MAX ? 0 : size * count;
}

typedef enum Got { GOT_IT, GOT_OTHER_STATUS, GOT_NO_ANSWER } Got;

/* `next` gets where a redirection leads. */
static Got get_once(const char *url, const KeysWanted *wanted, Buffer *body, Buffer *problem,
                    char **next) {
    const char *ca_file = *wanted->ca_file ? wanted->ca_file : getenv("SSL_CERT_FILE");
    char error[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();
    CURLcode code = CURLE_OUT_OF_MEMORY;
    long status = 0;
    char *location = NULL;
    Url parsed;

    buffer_reset(body);
    buffer_reset(problem);
    if (curl) {
        curl_easy_setopt(curl, CURLOPT_URL, url);
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https,http");
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
        curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
        if (ca_file)
            curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
        if (url_parse(url_without_query(slice_of(url)), &parsed) &&
            authority_is_loopback(&parsed.authority))
            curl_easy_setopt(curl, CURLOPT_PROXY, "");
        code = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        if (curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location)
            *next = strdup(location);
        curl_easy_cleanup(curl);
    }

    if (code != CURLE_OK)
        buffer_printf(problem, "%s: %s", url, *error ? error : curl_easy_strerror(code));
    else if (status != 200)
        buffer_printf(problem, "%s: status %ld", url, status);
    return code != CURLE_OK ? GOT_NO_ANSWER : status != 200 ? GOT_OTHER_STATUS : GOT_IT;
}

static bool is_https(const char *url) {
    return strncmp(url, "https:", 6) == 0;
}

/* Plain http is followed only from loopback to loopback. */
static Got get(const char *first, const KeysWanted *wanted, Buffer *body, Buffer *problem) {
    AUTO_FREE char *url = NULL;

    for (int n = 0;; n++) {
        AUTO_FREE char *next = NULL;
        Got got = get_once(url ?: first, wanted, body, problem, &next);

        if (!next || n == REDIRECTIONS_MAX || !url_is_secure(slice_of(next)) ||
            (is_https(url ?: first) && !is_https(next)))
            return got;
        free(url);
        url = TAKE_PTR(next);
    }
}

/* The places of RFC 8414 and of OpenID Connect, in the order that MCP gives. */
static void write_metadata_url(Buffer *out, const char *issuer, int place) {
    static const char *const names[] = {"oauth-authorization-server", "openid-configuration"};
    Url url = {0};

    url_parse(slice_of(issuer), &url);
    Slice origin = slice_head(slice_of(issuer), strlen(issuer) - url.path.size), path = url.path;
    if (path.size > 0 && path.data[path.size - 1] == '/')
        path.size--;
    if (place < 2)
        buffer_printf(out, "%.*s/.well-known/%s%.*s", SLICE_ARGS(origin), names[place],
                      SLICE_ARGS(path));
    else
        buffer_printf(out, "%.*s%.*s/.well-known/%s", SLICE_ARGS(origin), SLICE_ARGS(path),
                      names[1]);
}

static char *discover(const KeysWanted *wanted, Buffer *problem) {
    AUTO_BUFFER Buffer body = {0}, mismatch = {0};

    for (int place = 0; place < 3; place++) {
        AUTO_BUFFER Buffer url = {0};

        write_metadata_url(&url, wanted->issuer, place);
        Got got = get(buffer_string(&url), wanted, &body, problem);
        if (got == GOT_NO_ANSWER)
            return NULL;

        AUTO_JSON json_object *metadata =
            got == GOT_IT ? json_parse(slice_trim(buffer_slice(&body))) : NULL;
        const char *issuer = json_get_string(metadata, "issuer"),
                   *keys = json_get_string(metadata, "jwks_uri");
        if (strcmp(issuer, wanted->issuer) == 0 && *keys)
            return strdup(keys);
        if (*issuer && *keys && mismatch.size == 0)
            buffer_printf(&mismatch, "%s names another issuer, \"%.200s\"", url.data, issuer);
        else if (got == GOT_IT)
            buffer_printf(problem, "%s has no issuer and jwks_uri", url.data);
    }
    if (mismatch.size > 0) {
        buffer_reset(problem);
        buffer_append(problem, buffer_slice(&mismatch));
    }
    return NULL;
}

/* An issuer on the network must not send us to a port of this host's. */
static bool may_fetch(const KeysWanted *wanted, const char *url) {
    return url_is_secure(slice_of(url)) &&
           (*wanted->jwks_url || is_https(url) || !is_https(wanted->issuer));
}

bool fetch_keys(const KeysWanted *wanted, Buffer *keys, Buffer *problem) {
    CLEANUP(jwk_set_clear) JwkSet set = {0};

    if (!url_is_secure(slice_of(wanted->issuer))) {
        buffer_printf(problem, "the issuer is no https URL");
        return false;
    }

    AUTO_FREE char *url = *wanted->jwks_url ? strdup(wanted->jwks_url) : discover(wanted, problem);
    if (url && !may_fetch(wanted, url))
        buffer_printf(problem, "the keys are not at an https URL");
    else if (url && get(url, wanted, keys, problem) == GOT_IT) {
        jwk_set_parse(buffer_slice(keys), &set);
        if (set.count == 0)
            buffer_printf(problem, "%s has no key for RSA, ECDSA or EdDSA", url);
    }
    return set.count > 0;
}
