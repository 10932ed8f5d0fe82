/*
 * The parts of URLs and Host headers, for programs that do not load libcurl. What parses here is
 * safe to repeat in a header. Code that fetches a URL checks it with http-client/target.h, so
 * validating a setting here only reports the mistake earlier.
 */
#pragma once

#include "lib/base/buffer.h"

typedef struct Authority {
    Slice host; /* an IPv6 address keeps its brackets; a name loses a dot at its end */
    Slice port; /* absent if none is given */
} Authority;

bool authority_parse(Slice text, Authority *authority);

/* scheme://authority/path, with no user, query or fragment. */
typedef struct Url {
    Slice scheme, path;
    Authority authority;
} Url;

bool url_parse(Slice text, Url *url);

/* Returns true for https, or http on loopback. The URL may have a query. */
bool url_is_secure(Slice text);
Slice url_without_query(Slice text);

bool url_same_origin(const Url *a, const Url *b);

/* Percent-encodes all but slashes and what may stand in a path as it is. */
void url_write_path(Buffer *out, Slice path);

/* The first parameter with that name, not decoded; or an absent slice. */
Slice url_query_get(Slice query, const char *name);

/* Writes "scheme://host:port" of any URL, without its userinfo. For display only. */
void url_write_origin(Buffer *out, Slice text);

/* Copies any text, and leaves out the user and password of each URL in it. */
void url_write_without_userinfo(Buffer *out, Slice text);

/*
 * Returns why a user-supplied URL cannot be requested, or NULL. The text is the end of a sentence,
 * and does not quote the URL.
 */
const char *url_fault_for_request(const char *text);

bool header_name_is_valid(Slice name);

/* Returns true for an IPv4 or IPv6 loopback address, with or without brackets. */
bool address_is_loopback(Slice text);

static inline bool authority_is_loopback(const Authority *authority) {
    return slice_is_nocase(authority->host, "localhost") || address_is_loopback(authority->host);
}

/* An environment variable. If it is set, requests go to public addresses only. */
#define URL_PUBLIC_ONLY "MCP_RELAY_CONNECT_PUBLIC_ONLY"
