/* One HTTP request to the portal, and its response. */
#pragma once

#include <fcgiapp.h>

#include "lib/http/head.h"
#include "portal/store/settings.h"

#define PORTAL_BODY_MAX (64 * KIB)

typedef struct PortalRequest {
    FCGX_Request fcgi;
    RequestHead head;
    Slice path; /* below /portal; "" for the home page */
    bool is_post;
    Buffer body;

    json_object *person;     /* the signed-in person, or NULL */
    json_object *data;       /* for the page's template */
    Buffer headers;          /* of the response, each with its CRLF */
    bool redirects_off_site; /* see page_write_headers() */
    bool has_answered;
    const char *browser;  /* its cookie; see browser.h */
    const char *redirect; /* the headers, if the answer was one */
} PortalRequest;

/* Reads the request from `fd`. Stops reading the body once it exceeds PORTAL_BODY_MAX. */
bool portal_request_open(PortalRequest *req, int fd);
void portal_request_close(PortalRequest *req);

/* Both return "" for a missing or repeated value. A POST's fields are read from its body. */
const char *portal_request_field(const PortalRequest *req, const char *name);
const char *portal_request_query(const PortalRequest *req, const char *name);

/* Unlike the two above, this also returns a value that is not printable. */
const char *portal_request_secret_field(const PortalRequest *req, const char *name);

/* A field without the spaces around it. */
const char *portal_request_trimmed_field(const PortalRequest *req, const char *name);

/* Returns the query without the parameters that fit these globs, for form_add() to append to. */
Buffer portal_request_query_without(const PortalRequest *req, char *const *globs);

size_t portal_request_cookies_size(const PortalRequest *req);
const char *portal_request_cookie(const PortalRequest *req, const char *name);

/* With 0 seconds, the cookie lasts until the browser is closed. A NULL value deletes it. */
void portal_request_set_cookie(PortalRequest *req, const char *name, const char *value,
                               int64_t seconds);

/* All functions below answer the request. */

void portal_request_page(PortalRequest *req, int status, const char *template, const char *title);
void portal_request_json(PortalRequest *req, int status, json_object *value);
void portal_request_download(PortalRequest *req, const char *name, const char *type,
                             const Buffer *content);
void portal_request_redirect(PortalRequest *req, const char *url);
/* Takes the `redirect` of an earlier request. */
void portal_request_repeat_redirect(PortalRequest *req, const char *headers);

/* A page with one paragraph. It offers to try "again" at that URL, if the data has one. */
void portal_request_refuse(PortalRequest *req, int status, const char *title, const char *format,
                           ...) PRINTF_LIKE(4, 5);
