#include "lib/http/url.h"

#include "lib/base/ip-address.h"
#include "lib/base/text.h"

#define HOST_SIZE_MAX 255

static bool is_alphanumeric_or(char c, const char *others) {
    return char_is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c && strchr(others, c));
}

/* Takes letters, digits and the other characters off the front. */
static Slice take_run(Slice *s, const char *others) {
    size_t size = 0;

    while (size < s->size && is_alphanumeric_or(s->data[size], others))
        size++;
    return slice_take(s, size);
}

bool authority_parse(Slice text, Authority *authority) {
    Slice rest = text;
    uint64_t port;

    if (!slice_eat(&rest, SLICE("[")))
        take_run(&rest, ".-_");
    else if (take_run(&rest, ":.").size == 0 || !slice_eat(&rest, SLICE("]")))
        return false;

    *authority = (Authority){.host = slice_head(text, text.size - rest.size)};
    if (authority->host.size > 0 && text.data[authority->host.size - 1] == '.')
        authority->host.size--;
    if (authority->host.size == 0 || authority->host.size > HOST_SIZE_MAX)
        return false;
    if (!slice_eat(&rest, SLICE(":")))
        return rest.size == 0;
    authority->port = rest;
    return rest.size <= 5 && decimal_parse(rest, &port) && port <= UINT16_MAX;
}

bool url_parse(Slice text, Url *url) {
    url->scheme = take_run(&text, "+-.");
    if (url->scheme.size == 0 || url->scheme.size > 32 || !slice_eat(&text, SLICE("://")) ||
        !authority_parse(take_run(&text, ".-_:[]"), &url->authority))
        return false;
    url->path = take_run(&text, "/-._~%!$&'()*+,;=:@");
    return text.size == 0 && (url->path.size == 0 || url->path.data[0] == '/');
}

Slice url_without_query(Slice text) {
    Slice before;

    slice_split(&text, '?', &before);
    return before;
}

bool url_is_secure(Slice text) {
    Url url;

    return url_parse(url_without_query(text), &url) &&
           (slice_is(url.scheme, "https") ||
            (slice_is(url.scheme, "http") && authority_is_loopback(&url.authority)));
}

static Slice port_of(const Url *url) {
    if (url->authority.port.data)
        return url->authority.port;
    return slice_is_nocase(url->scheme, "https") ? SLICE("443") : SLICE("80");
}

bool url_same_origin(const Url *a, const Url *b) {
    return slice_equal_nocase(a->scheme, b->scheme) &&
           slice_equal_nocase(a->authority.host, b->authority.host) &&
           slice_equal(port_of(a), port_of(b));
}

void url_write_path(Buffer *out, Slice path) {
    while (path.size > 0) {
        buffer_append(out, take_run(&path, "/-._~@:"));
        if (path.size > 0)
            buffer_printf(out, "%%%02X", (unsigned char)slice_take(&path, 1).data[0]);
    }
}

Slice url_query_get(Slice query, const char *name) {
    while (query.size > 0) {
        Slice value, key;

        slice_split(&query, '&', &value);
        if (slice_split(&value, '=', &key) && slice_is(key, name))
            return value;
    }
    return SLICE_NONE;
}

void url_write_origin(Buffer *out, Slice text) {
    Slice scheme = take_run(&text, "+-."), before;
    size_t size = 0;

    slice_eat(&text, SLICE("://"));
    while (size < text.size && !strchr("/?#", text.data[size]))
        size++;
    for (text.size = size; slice_split(&text, '@', &before);)
        continue;

    Slice authority = take_run(&before, ".-_:[]");
    buffer_printf(out, "%.*s://%.*s", SLICE_ARGS(scheme), SLICE_ARGS(authority));
}

bool header_name_is_valid(Slice name) {
    return take_run(&name, "!#$%&'*+-.^_`|~").size > 0 && name.size == 0;
}

bool address_is_loopback(Slice text) {
    IpAddress address;

    return ip_address_parse(text, &address) && ip_address_is_loopback(&address);
}

const char *url_fault_for_request(const char *text) {
    AUTO_BUFFER Buffer origin = {0};
    uint64_t port = 0;
    Url url;

    if (strncasecmp(text, "https://", strlen("https://")) != 0 &&
        strncasecmp(text, "http://", strlen("http://")) != 0)
        return "must begin with https:// or http://";
    if (!text_is_printable(slice_of(text)) || strchr(text, ' '))
        return "has a space or a control character in it";
    url_write_origin(&origin, slice_of(text));
    if (!url_parse(buffer_slice(&origin), &url) ||
        (decimal_parse(url.authority.port, &port) && port > UINT16_MAX))
        return "has no valid host and port";
    return NULL;
}

void url_write_without_userinfo(Buffer *out, Slice text) {
    for (const char *mark; text.size > 0 && (mark = memmem(text.data, text.size, "://", 3));) {
        size_t userinfo_size = 0;

        buffer_append(out, slice_take(&text, (size_t)(mark - text.data) + 3));
        for (size_t i = 0; i < text.size && !strchr("/?#\"' \t\r\n", text.data[i]); i++)
            userinfo_size = text.data[i] == '@' ? i + 1 : userinfo_size;
        text = slice_skip(text, userinfo_size);
    }
    buffer_append(out, text);
}
