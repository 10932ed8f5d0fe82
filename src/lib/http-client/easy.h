/* What all uses of libcurl share. */
#pragma once

#include <curl/curl.h>

#include "lib/base/buffer.h"
#include "lib/http-client/target.h"

typedef struct HttpClientRequest {
    const char *method; /* NULL for GET, or POST if there is a body */
    const char *url;
    char *const *headers; /* "Name: value" */
    Slice body;           /* borrowed until the request is over; absent for none */
    const char *ca_file;  /* NULL for the system's */
    bool is_untrusted;    /* see http_fetch() */
    usec_t timeout;       /* for the whole of it; 0 for no limit */
} HttpClientRequest;

/* One request. It follows no redirection. A zeroed one can be cleared. */
typedef struct CurlEasy {
    CURL *curl;
    struct curl_slist *headers;
    char error[CURL_ERROR_SIZE];
} CurlEasy;

int easy_init(CurlEasy *e, const HttpClientRequest *request);
void easy_clear(CurlEasy *e);

long easy_status(const CurlEasy *e);

/* The first of that name in the response, or NULL. It is valid until the next is asked for. */
const char *easy_header(const CurlEasy *e, const char *name);

/* All of that name, with commas between. */
void easy_write_headers(Buffer *out, const CurlEasy *e, const char *name);

/* Where a redirection leads, or NULL. */
const char *easy_location(const CurlEasy *e);

/* Why there was no whole response. */
void easy_explain(Buffer *out, const CurlEasy *e, CURLcode code);
