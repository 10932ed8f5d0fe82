/* One HTTP request to the portal, and its response. */
#pragma once

#include <fcgiapp.h>

#include "portal/store/plan.h"
#include "protocol/http/head.h"

#define VISIT_BODY_MAX (64 * KIB)

typedef struct Visit {
    FCGX_Request fcgi;
    Head head;
    Slice path; /* below /portal; "" for the first page */
    bool is_post;
    Buffer body;

    json_object *person; /* who is signed in, or NULL */
    json_object *data;   /* for the page's template */
    Buffer headers;      /* of the response, each with its line end */
    bool leads_away;     /* see page_write_headers() */
    bool has_answered;
} Visit;

/* Reads the request from a connection, up to one byte more of its body than is allowed. */
bool visit_open(Visit *v, int fd);
void visit_close(Visit *v);

/* Each gives "" for what is not there, or is there twice. A POST has its fields in its body. */
const char *visit_field(const Visit *v, const char *name);
const char *visit_query(const Visit *v, const char *name);

/* Those two also give "" for what is not printable. This one does not. */
const char *visit_secret_field(const Visit *v, const char *name);

const char *visit_cookie(const Visit *v, const char *name);

/* With 0 seconds it lasts until the browser is closed, and with no value it is deleted. */
void visit_set_cookie(Visit *v, const char *name, const char *value, int64_t seconds);

/* Each of the rest answers it. */

void visit_page(Visit *v, int status, const char *template, const char *title);
void visit_json(Visit *v, int status, json_object *value);
void visit_download(Visit *v, const char *name, const char *type, const Buffer *content);
void visit_redirect(Visit *v, const char *url);

/* A page with one paragraph. */
void visit_refuse(Visit *v, int status, const char *title, const char *format, ...)
    PRINTF_LIKE(4, 5);
