#include "front/auth/guard.h"

#include "lib/http/url.h"

#define SHOWN(slice) SLICE_ARGS(slice_head(slice, 200))

/* The pattern is "*", or a name that may begin with "*." and may have a port. */
static bool host_matches(Slice pattern, const Authority *host) {
    Authority wanted;

    if (slice_is(pattern, "*"))
        return true;

    bool below = slice_eat(&pattern, SLICE("*."));
    if (!authority_parse(pattern, &wanted) ||
        (wanted.port.data && !slice_equal(wanted.port, host->port)))
        return false;
    if (!below)
        return slice_equal_nocase(host->host, wanted.host);

    size_t dot = host->host.size - wanted.host.size - 1;
    return host->host.size > wanted.host.size + 1 && host->host.data[dot] == '.' &&
           slice_equal_nocase(slice_skip(host->host, dot + 1), wanted.host);
}

static bool allows_host(const FrontConfig *config, const RequestHead *head) {
    Authority host;
    Url public;

    if (!authority_parse(head->host, &host))
        return false;
    if (authority_is_loopback(&host))
        return true;
    /* "_" is nginx's convention for a server block with no name. */
    if (!slice_is(head->server_name, "_") && host_matches(head->server_name, &host))
        return true;
    if (url_parse(slice_of(config->public_url), &public) &&
        slice_equal_nocase(public.authority.host, host.host))
        return true;

    for (char **pattern = config->hosts; pattern && *pattern; pattern++)
        if (host_matches(slice_of(*pattern), &host))
            return true;
    return false;
}

static bool is_origin_of(const char *url, const Url *origin) {
    Url parsed;

    return url_parse(slice_of(url), &parsed) && url_same_origin(&parsed, origin);
}

bool guard_allows_origin(const FrontConfig *config, const RequestHead *head) {
    Url origin, own = {.scheme = head->scheme};

    if (!head->origin.data)
        return false;

    bool is_url = url_parse(head->origin, &origin) && origin.path.size == 0;
    for (char **allowed = config->origins; allowed && *allowed; allowed++)
        if (strcmp(*allowed, "*") == 0 ? is_url || slice_is(head->origin, "null")
                                       : is_url && is_origin_of(*allowed, &origin))
            return true;

    return is_url && (is_origin_of(config->public_url, &origin) ||
                      (allows_host(config, head) && authority_parse(head->host, &own.authority) &&
                       url_same_origin(&own, &origin)));
}

bool guard_is_local(const RequestHead *head) {
    return !head->forwarded && request_head_is_from_loopback(head);
}

static const char *check_caller(const RequestHead *head) {
    if (head->forwarded) {
        log_limited("refused a request that came through a proxy: without an \"auth\" setting, "
                    "only loopback callers are served");
        return "Forbidden: this relay serves no requests that come through a proxy";
    }
    if (!request_head_is_from_loopback(head)) {
        log_limited("refused a request from \"%.*s\": without an \"auth\" setting, only loopback "
                    "callers are served",
                    SHOWN(head->remote_address));
        return "Forbidden: this relay serves only callers on its own host";
    }
    return NULL;
}

const char *guard_check(const FrontConfig *config, const RequestHead *head) {
    const char *refusal = config->auth.mode == AUTH_LOOPBACK ? check_caller(head) : NULL;

    if (refusal)
        return refusal;
    if (!allows_host(config, head)) {
        log_limited("refused Host \"%.*s\": add it to \"hosts\" to allow it", SHOWN(head->host));
        return "Forbidden: this Host is not allowed";
    }
    if (head->origin.data && !guard_allows_origin(config, head)) {
        log_limited("refused Origin \"%.*s\": add it to \"origins\" to allow it",
                    SHOWN(head->origin));
        return "Forbidden: this Origin is not allowed";
    }
    return NULL;
}
