/* A wrapper for libcurl's easy handle, shared by fetch.c and transfer.c. */
#pragma once

#include <curl/curl.h>

#include "lib/base/buffer.h"
#include "lib/http-client/target.h"

/* How to reach a host, and whom to trust. For a NULL field, the environment decides. */
typedef struct HttpNetwork {
    const char *ca_file, *ca_dir;
    const char *proxy, *no_proxy;
    bool is_public_only; /* blocks SSRF: each connection must go to another host's public address */
} HttpNetwork;

/* Reads the variables that apply to an https URL. The result borrows from `env`. */
HttpNetwork http_network_of(char *const *env);

typedef struct HttpClientRequest {
    const char *method; /* NULL for GET, or POST if there is a body */
    const char *url;
    char *const *headers; /* "Name: value" */
    Slice body;           /* borrowed until the request ends; absent for none */
    HttpNetwork network;
    bool is_untrusted; /* see http_fetch() */
    usec_t timeout;    /* for the whole request; 0 for no limit */
} HttpClientRequest;

/* One request. It follows no redirect, and must not be moved. A zeroed CurlEasy can be cleared. */
typedef struct CurlEasy {
    CURL *curl;
    struct curl_slist *headers;
    char error[CURL_ERROR_SIZE];
    char *proxy;         /* that a request which must be public may connect to */
    bool was_not_public; /* it has been refused a connection, since that was not public */
    bool has_private_name;
    bool may_reach_own; /* a client's metadata document may be served by this host */
} CurlEasy;

int easy_init(CurlEasy *e, const HttpClientRequest *request);
void easy_clear(CurlEasy *e);

long easy_status(const CurlEasy *e);

/* Returns the first response header of that name, or NULL. Valid until the next lookup. */
const char *easy_header(const CurlEasy *e, const char *name);

/* Writes the values of all response headers of that name, separated by commas. */
void easy_write_headers(Buffer *out, const CurlEasy *e, const char *name);

/* Returns the target of a redirect, or NULL. */
const char *easy_location(const CurlEasy *e);

/* Describes why no complete response was received. */
void easy_explain(Buffer *out, const CurlEasy *e, CURLcode code);
