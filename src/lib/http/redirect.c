#include "lib/http/redirect.h"

#include "lib/base/text.h"
#include "lib/http/url.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

static bool is_plain_ascii(const char *text) {
    for (; *text; text++)
        if (*text <= ' ' || *text > '~' || strchr("\\#\"<>", *text))
            return false;
    return true;
}

static bool parse_web(const char *uri, Url *url) {
    return url_parse(url_without_query(slice_of(uri)), url) &&
           (slice_is(url->scheme, "https") || slice_is(url->scheme, "http"));
}

const char *redirect_uri_fault(const char *uri) {
    /* Not private-use schemes of an application: some run code, and the rest are unencrypted. */
    static char *const refused[] = {"about",       "blob",   "data",       "file",   "filesystem",
                                    "ftp",         "intent", "javascript", "mailto", "vbscript",
                                    "view-source", "ws",     "wss",        NULL};
    Slice scheme = {uri, strspn(uri, LOWER_CASE "0123456789+-.")};

    if (strlen(uri) > REDIRECT_URI_MAX || !is_plain_ascii(uri))
        return "must be at most 1024 characters of ASCII, with no space, backslash or fragment";
    if (!*uri || !strchr(LOWER_CASE, *uri) || strncmp(uri + scheme.size, ":/", 2) != 0)
        return "must begin with a scheme in lower case, and \":/\"";
    if (slice_is(scheme, "https") || slice_is(scheme, "http"))
        return url_is_secure(slice_of(uri))
                   ? NULL
                   : "must be https, or http on loopback, with no user in it";
    for (char *const *name = refused; *name; name++)
        if (slice_is(scheme, *name))
            return "has a scheme that is no application's own";
    return NULL;
}

bool redirect_uri_is_loopback(const char *uri) {
    Url url;

    return parse_web(uri, &url) && authority_is_loopback(&url.authority);
}

bool redirect_uri_matches(const char *registered, const char *given) {
    Url a, b;

    if (redirect_uri_fault(registered) || redirect_uri_fault(given))
        return false;
    return strcmp(registered, given) == 0 ||
           (redirect_uri_is_loopback(registered) && parse_web(registered, &a) &&
            parse_web(given, &b) && slice_equal(a.scheme, b.scheme) &&
            slice_equal(a.authority.host, b.authority.host) && slice_equal(a.path, b.path) &&
            strcmp(strchrnul(registered, '?'), strchrnul(given, '?')) == 0);
}

void redirect_uri_write_destination(Buffer *out, const char *uri) {
    Url url;

    if (parse_web(uri, &url))
        buffer_append(out, url.authority.host);
    else
        buffer_printf(out, "%.*s://", (int)strcspn(uri, ":"), uri);
}

bool redirect_is_own_path(const char *path) {
    size_t size = strspn(path, LOWER_CASE "/");

    return path[0] == '/' && (!path[size] || path[size] == '?') &&
           text_is_printable(slice_of(path));
}
