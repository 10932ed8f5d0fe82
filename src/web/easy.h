/* What all uses of libcurl share. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"

typedef struct WebRequest {
    const char *method; /* NULL for GET, or POST if there is a body */
    const char *url;
    char *const *headers;  /* "Name: value" */
    Slice body;            /* borrowed until the request is over; absent for none */
    const char *ca_file;   /* NULL for the system's */
    bool is_from_stranger; /* see web_fetch() */
    usec_t patience;       /* for the whole of it; 0 for no limit */
} WebRequest;

/* One request. It follows no redirection. A zeroed one can be cleared. */
typedef struct Easy {
    CURL *curl;
    struct curl_slist *headers;
    char error[CURL_ERROR_SIZE];
} Easy;

int easy_init(Easy *e, const WebRequest *request);
void easy_clear(Easy *e);

long easy_status(const Easy *e);

/* The first of that name in the response, or NULL. It is valid until the next is asked for. */
const char *easy_header(const Easy *e, const char *name);

/* All of that name, with commas between. */
void easy_write_headers(Buffer *out, const Easy *e, const char *name);

/* Where a redirection leads, or NULL. */
const char *easy_location(const Easy *e);

/* Why there was no whole response. */
void easy_explain(Buffer *out, const Easy *e, CURLcode code);

/* Whether two URLs have the same scheme, host and port. */
bool web_is_same_origin(const char *a, const char *b);

/* A reference as seen from `base`, or NULL. The caller frees it. */
char *web_resolve(const char *base, const char *reference);
