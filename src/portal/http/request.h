/* One HTTP request to the portal, and its response. */
#pragma once

#include <fcgiapp.h>

#include "lib/http/head.h"
#include "portal/store/settings.h"

#define PORTAL_BODY_MAX (64 * KIB)

typedef struct PortalRequest {
    FCGX_Request fcgi;
    RequestHead head;
    Slice path; /* below /portal; "" for the first page */
    bool is_post;
    Buffer body;

    json_object *person; /* who is signed in, or NULL */
    json_object *data;   /* for the page's template */
    Buffer headers;      /* of the response, each with its line end */
    bool leads_away;     /* see page_write_headers() */
    bool has_answered;
} PortalRequest;

/* Reads the request from a connection, up to one byte more of its body than is allowed. */
bool portal_request_open(PortalRequest *req, int fd);
void portal_request_close(PortalRequest *req);

/* Each gives "" for what is not there, or is there twice. A POST has its fields in its body. */
const char *portal_request_field(const PortalRequest *req, const char *name);
const char *portal_request_query(const PortalRequest *req, const char *name);

/* Those two also give "" for what is not printable. This one does not. */
const char *portal_request_secret_field(const PortalRequest *req, const char *name);

const char *portal_request_cookie(const PortalRequest *req, const char *name);

/* With 0 seconds it lasts until the browser is closed, and with no value it is deleted. */
void portal_request_set_cookie(PortalRequest *req, const char *name, const char *value,
                               int64_t seconds);

/* Each of the rest answers it. */

void portal_request_page(PortalRequest *req, int status, const char *template, const char *title);
void portal_request_json(PortalRequest *req, int status, json_object *value);
void portal_request_download(PortalRequest *req, const char *name, const char *type,
                             const Buffer *content);
void portal_request_redirect(PortalRequest *req, const char *url);

/* A page with one paragraph. */
void portal_request_refuse(PortalRequest *req, int status, const char *title, const char *format,
                           ...) PRINTF_LIKE(4, 5);
